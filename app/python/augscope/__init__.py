"""augscope's augmentation pipelines, on PyTorch tensors."""

import torch  # noqa: F401  Loads the LibTorch shared libraries that _core links against.

from augscope._core import InputError
from augscope._core import version as __version__
from augscope._pipeline import Pipeline, Result

__all__ = ["InputError", "Pipeline", "Result", "__version__"]

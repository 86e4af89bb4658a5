"""A stub for importing nnU-Net and TorchIO on a GPU server without SimpleITK, whose wheel is too large to bundle.

The benchmarked code does not use SimpleITK. The symbols exist for annotations; calling one raises NotImplementedError.
"""


class UnavailableSymbol:
    def __init__(self, *_arguments, **_options):
        raise NotImplementedError("SimpleITK is not installed")

    @staticmethod
    def SetGlobalWarningDisplay(_enabled):
        """A no-op that TorchIO calls on import."""


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return UnavailableSymbol

"""Exports the trainer class for nnU-Net's trainer discovery."""

from augscope.nnunet.trainer import nnUNetTrainerAugscope

__all__ = ["nnUNetTrainerAugscope"]

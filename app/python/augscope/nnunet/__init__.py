"""An nnU-Net trainer. `python -m augscope.nnunet` prints the directory to set as nnUNet_extTrainer."""

  # A CUDA build replaces the lines of g++, LibTorch and VTK in environment.yml with these, and those of its version.
  - vtk-base=9.7
  - cuda-nvcc
  - cuda-cudart-dev
  - cuda-cudart-static
  - libcublas-dev
  - libcusparse-dev
  - libcusolver-dev
  - nccl

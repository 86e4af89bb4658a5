name: augscope
channels: [conda-forge, nodefaults]
dependencies:
  - gxx=15
  - cmake>=3.28
  - ninja
  - ccache
  - mold
  - clang-tools=22
  - clang-22 # clang-tidy takes stddef.h from it
  - libtorch=2.14.*=cpu_mkl*
  - qt6-main=6.12
  - vtk=9.7 # vtk-base alone fails find_package
  - libitk-devel=5.4
  - nlohmann_json=3.12
  - cli11
  - fmt
  - libdeflate
  - c-blosc2
  - python=3.12
  - pybind11
  - pytest
  - numpy
  - scipy
  - nibabel
  - jsonschema
  - pillow
  - ruff
  - mypy
  - shellcheck

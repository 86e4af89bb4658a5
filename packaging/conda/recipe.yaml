package:
  name: augscope
  version: 0.1.0

source:
  path: ../..

build:
  script:
    - cmake -S . -B out -G Ninja $CMAKE_ARGS -DCMAKE_BUILD_TYPE=Release -DCMAKE_PREFIX_PATH=$PREFIX -DBUILD_TESTING=OFF
    - cmake --build out --parallel $CPU_COUNT
    - cmake --install out

requirements:
  build:
    - gcc_linux-64 15.*
    - gxx_linux-64 15.*
    - sysroot_linux-64 2.34.*
    - cmake >=3.28
    - ninja
  host:
    - libtorch 2.14.* cpu_mkl*
    - qt6-main 6.12.*
    - vtk 9.7.*
    - libitk-devel 5.4.*
    - nlohmann_json 3.12.*
    - cli11
    - fmt
    - libdeflate
    - zlib
    - c-blosc2
    - libgl-devel
    - python 3.12.*
  run:
    - libtorch 2.14.* cpu_mkl*
    - libitk 5.4.*

tests:
  - script:
      - augscope --version
      - augscope explore --screenshot window.png
      - augscope train phantom --config consistency --out results --epochs 1 --steps-per-epoch 2 --val-steps 1

about:
  summary: See and run 3D augmentation pipelines for MRI and CT, and train nnU-Net models with them

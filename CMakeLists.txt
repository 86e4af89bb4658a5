cmake_minimum_required(VERSION 3.24)
project(augscope VERSION 0.1.0 LANGUAGES C CXX)

option(AUGSCOPE_CORE_ONLY "Build without Qt, VTK and ITK, against the PyTorch that Python finds" OFF)
option(AUGSCOPE_CUDA "Run on CUDA devices; needs nvcc and a LibTorch with CUDA" OFF)
option(AUGSCOPE_WERROR "Treat warnings as errors" OFF)

include(cmake/Compiler.cmake)
include(cmake/Dependencies.cmake)
enable_testing()

add_subdirectory(core)
if(NOT AUGSCOPE_CORE_ONLY)
  add_subdirectory(ui)
endif()
add_subdirectory(app)
add_subdirectory(tests)

find_package(OpenMP REQUIRED COMPONENTS CXX)

# LibTorch's own CMake package requires a matching CUDA toolkit even for a CPU build, so the libraries are named here.
if(AUGSCOPE_CORE_ONLY)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  # -E ignores pip's isolated build environment, so that the user's PyTorch is found.
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -E -c "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    OUTPUT_VARIABLE torch_root OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(NOT torch_root)
    message(FATAL_ERROR "augscope is built against your own PyTorch, and ${Python_EXECUTABLE} has none: install it first")
  endif()
endif()
if(SKBUILD AND EXISTS "${torch_root}/lib/libtorch_cuda.so" AND NOT DEFINED ENV{AUGSCOPE_CUDA})
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    set(AUGSCOPE_CUDA ON)
  endif()
elseif(SKBUILD)
  set(AUGSCOPE_CUDA "$ENV{AUGSCOPE_CUDA}")
endif()

# The header-only libraries. A GPU server's bundle contains them in third_party/, and pip fetches the one that it needs.
add_library(augscope_headers INTERFACE)
set(headers nlohmann/json.hpp)
if(NOT SKBUILD)
  list(APPEND headers CLI/CLI.hpp)
endif()
foreach(header IN LISTS headers)
  string(MAKE_C_IDENTIFIER "${header}" variable)
  find_path(${variable}_DIR "${header}" HINTS "${PROJECT_SOURCE_DIR}/third_party" PATH_SUFFIXES nlohmann_json/include REQUIRED)
  target_include_directories(augscope_headers SYSTEM INTERFACE "$<BUILD_INTERFACE:${${variable}_DIR}>")
endforeach()

find_path(TORCH_INCLUDE_DIR ATen/ATen.h HINTS "${torch_root}/include" REQUIRED)
# fmt is a shared library in the full build. The core alone uses PyTorch's copy, as a header-only library.
if(AUGSCOPE_CORE_ONLY)
  find_path(FMT_INCLUDE_DIR fmt/format.h HINTS "${TORCH_INCLUDE_DIR}" "${PROJECT_SOURCE_DIR}/third_party" REQUIRED)
  target_include_directories(augscope_headers SYSTEM INTERFACE "$<BUILD_INTERFACE:${FMT_INCLUDE_DIR}>")
  target_compile_definitions(augscope_headers INTERFACE FMT_HEADER_ONLY)
else()
  find_package(fmt REQUIRED)
  target_link_libraries(augscope_headers INTERFACE fmt::fmt)
endif()

add_library(augscope_torch INTERFACE)
target_include_directories(augscope_torch SYSTEM INTERFACE
  "$<BUILD_INTERFACE:${TORCH_INCLUDE_DIR};${TORCH_INCLUDE_DIR}/torch/csrc/api/include>")
set(torch_libraries torch_cpu c10)
if(AUGSCOPE_CUDA)
  list(APPEND torch_libraries torch_cuda c10_cuda)
endif()
foreach(library IN LISTS torch_libraries)
  find_library(${library}_LIBRARY ${library} HINTS "${torch_root}/lib" REQUIRED)
  # torch_cuda registers its operators when it is loaded, and no code references its symbols. The flags are one item,
  # because CMake merges repeated ones. The second item gives CMake the RPATH.
  target_link_libraries(augscope_torch INTERFACE "-Wl,--push-state,--no-as-needed,${${library}_LIBRARY},--pop-state"
    "${${library}_LIBRARY}")
endforeach()
target_link_options(augscope_torch INTERFACE LINKER:--allow-shlib-undefined)

if(AUGSCOPE_CUDA)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  endif()
  set(CMAKE_CUDA_HOST_COMPILER "${CMAKE_CXX_COMPILER}")
  enable_language(CUDA)
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_EXTENSIONS OFF)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20) # CMake before 3.25.2, as in Debian 12, does not know it.
  find_package(CUDAToolkit REQUIRED)
  target_link_libraries(augscope_torch INTERFACE CUDA::cudart_static)
  # pip's PyTorch keeps the headers of NCCL, cuBLAS and the other NVIDIA libraries in a sibling directory.
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS "${torch_root}/../nvidia/nccl/include")
  file(GLOB cuda_library_headers "${torch_root}/../nvidia/cu*/include")
  # NVRTC opens libnvrtc-builtins by name. Python preloads it; a program needs an RPATH, which RUNPATH does not replace.
  file(GLOB cuda_library_directories "${torch_root}/../nvidia/cu[0-9]*/lib" "${torch_root}/../nvidia/cuda_nvrtc/lib")
  if(NOT SKBUILD)
    foreach(directory IN LISTS cuda_library_directories)
      target_link_options(augscope_torch INTERFACE "LINKER:--disable-new-dtags,-rpath,${directory}")
    endforeach()
  endif()
  foreach(directory IN LISTS cuda_library_headers)
    target_compile_options(augscope_torch INTERFACE "-idirafter${directory}")
  endforeach()
endif()

# A GPU server's bundle contains the two C libraries that NIfTI files need. Without them the core reads no scans.
if(AUGSCOPE_CORE_ONLY AND NOT SKBUILD AND EXISTS "${PROJECT_SOURCE_DIR}/third_party/nifti")
  set(AUGSCOPE_BUNDLED_NIFTI ON)
  set(AUGSCOPE_DEFLATE_LIBRARY "$<BUILD_INTERFACE:augscope_nifti>")
  add_library(augscope_nifti INTERFACE)
  file(GLOB nifti_libraries "${PROJECT_SOURCE_DIR}/third_party/nifti/*.so.*")
  target_include_directories(augscope_nifti SYSTEM INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/third_party/nifti>")
  target_link_libraries(augscope_nifti INTERFACE "$<BUILD_INTERFACE:${nifti_libraries}>")
  target_link_options(augscope_nifti INTERFACE LINKER:--disable-new-dtags)
endif()

if(NOT AUGSCOPE_CORE_ONLY)
  find_package(libdeflate REQUIRED)
  set(AUGSCOPE_DEFLATE_LIBRARY libdeflate::libdeflate_shared)
  find_package(ZLIB REQUIRED)
  find_package(Blosc2 REQUIRED)
  find_package(ITK REQUIRED COMPONENTS ITKNIFTI ITKIONRRD ITKIOMeta)
  find_package(Qt6 REQUIRED COMPONENTS Widgets OpenGLWidgets Svg Test)
  find_package(VTK REQUIRED COMPONENTS CommonCore CommonDataModel RenderingCore RenderingOpenGL2 GUISupportQt
    FiltersCore FiltersGeneral FiltersSources InteractionStyle RenderingAnnotation RenderingFreeType RenderingVolumeOpenGL2)
endif()

# Compiler options for voxel loops, and the CUDA form of the kernel libraries.
# No option here lets the compiler reorder sums or assume finite values.

# Optimizes <target> for host loops over voxels.
function(enable_loop_vectorization target)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:$<$<CONFIG:Release>:-O3>;-fno-trapping-math>")
endfunction()

# Compiles <target> with the options of the CPU launchers. Its files are compiled one by one, because GCC's inlining
# limits depend on the size of the translation unit.
function(enable_kernel_options target)
  set(options $<$<NOT:$<CONFIG:Sanitize>>:-O3> -fno-math-errno -fno-trapping-math -ffp-contract=fast)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    list(APPEND options -mprefer-vector-width=512)
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${options}>")
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
endfunction()

# Writes source files with <extension> that each include four files of the kernel library <target>, for a second
# compilation in their CUDA form. Most of that compilation's time goes into the headers, which a group shares.
function(write_cuda_kernel_sources output_variable target extension)
  get_property(kernel_files TARGET ${target} PROPERTY AUGSCOPE_SOURCES)
  list(FILTER kernel_files INCLUDE REGEX "\\.cpp$")
  list(LENGTH kernel_files file_count)
  math(EXPR last_index "${file_count} - 1")
  set(sources "")
  foreach(first_index RANGE 0 ${last_index} 4)
    list(SUBLIST kernel_files ${first_index} 4 group)
    list(TRANSFORM group REPLACE "^(.+)$" "#include \"\\1\"  // NOLINT(bugprone-suspicious-include)\n")
    list(JOIN group "" content)
    set(source "${CMAKE_CURRENT_BINARY_DIR}/cuda/${target}_${first_index}.${extension}")
    file(CONFIGURE OUTPUT "${source}" CONTENT "@content@" @ONLY)
    list(APPEND sources "${source}")
  endforeach()
  set(${output_variable} ${sources} PARENT_SCOPE)
endfunction()

# As add_augscope_library(), for a directory of kernels: each file is compiled for the CPU and, if enabled, for CUDA.
function(add_kernel_library name)
  set(target augscope_${name})
  add_augscope_library(${name} ${ARGN} PUBLIC augscope_launch)
  enable_kernel_options(${target})
  set_property(GLOBAL APPEND PROPERTY AUGSCOPE_KERNEL_LIBRARIES ${target})
  if(AUGSCOPE_CUDA)
    write_cuda_kernel_sources(cuda_sources ${target} cu)
    target_sources(${target} PRIVATE ${cuda_sources})
    # nvcc only warns when device code calls a host function, and then omits the call.
    target_compile_options(${target} PRIVATE
      "$<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda;--expt-relaxed-constexpr;--Werror=all-warnings>")
  endif()
endfunction()

# Sets <output_variable> to CMAKE_CUDA_ARCHITECTURES in nvcc's notation, such as code=sm_80,code=compute_80.
function(get_cuda_code_list output_variable)
  set(architectures ${CMAKE_CUDA_ARCHITECTURES})
  if(architectures MATCHES "^(native|all|all-major)$")
    string(MAKE_C_IDENTIFIER "CMAKE_CUDA_ARCHITECTURES_${architectures}" variable)
    string(TOUPPER ${variable} variable)
    set(architectures ${${variable}})
  endif()
  list(TRANSFORM architectures REPLACE "^([0-9]+)[a-z]?$" "code=sm_\\1,code=compute_\\1")
  list(TRANSFORM architectures REPLACE "^(.+)-real$" "code=sm_\\1")
  list(TRANSFORM architectures REPLACE "^(.+)-virtual$" "code=compute_\\1")
  list(JOIN architectures "," code_list)
  set(${output_variable} "${code_list}" PARENT_SCOPE)
endfunction()

# This directory is an include root, so that the public header is pipeline/batch.h.

add_kernel_library(kernels)
add_augscope_library(ops PUBLIC augscope_kernels augscope_image augscope_config PRIVATE augscope_torch)
add_augscope_library(transforms PUBLIC augscope_ops)
add_augscope_library(pipeline PUBLIC augscope_transforms)

file(GLOB preset_files CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/configs/*.json")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${preset_files})
foreach(file IN LISTS preset_files)
  get_filename_component(name "${file}" NAME_WE)
  file(READ "${file}" text)
  string(APPEND preset_entries "{\"${name}\", R\"preset(${text})preset\"},\n")
endforeach()
file(CONFIGURE OUTPUT generated/presets.inc CONTENT "@preset_entries@" @ONLY)
target_include_directories(augscope_pipeline PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/generated")

# Each library may include only the headers of the libraries that it links. docs/architecture.md has the graph.

add_augscope_library(base PUBLIC augscope_headers OpenMP::OpenMP_CXX)

add_augscope_library(formats PUBLIC augscope_base)
if(AUGSCOPE_DEFLATE_LIBRARY)
  target_link_libraries(augscope_formats PRIVATE "${AUGSCOPE_DEFLATE_LIBRARY}")
  target_compile_definitions(augscope_formats PRIVATE AUGSCOPE_DEFLATE)
endif()

add_augscope_library(config PUBLIC augscope_formats)

add_augscope_library(launch DIRECTORIES compute/launch PUBLIC OpenMP::OpenMP_CXX)
enable_kernel_options(augscope_launch)
add_augscope_library(compute PUBLIC augscope_launch augscope_base PRIVATE augscope_torch)
if(AUGSCOPE_CUDA)
  target_compile_definitions(augscope_launch PUBLIC AUGSCOPE_CUDA)
  get_cuda_code_list(cuda_code_list)
  target_compile_definitions(augscope_compute PRIVATE AUGSCOPE_CUDA_CODE="${cuda_code_list}")
endif()

add_augscope_library(image PUBLIC augscope_compute)
enable_loop_vectorization(augscope_image)

add_subdirectory(augment)

if(NOT AUGSCOPE_CORE_ONLY)
  add_augscope_library(io DIRECTORIES io io/nifti io/itk PUBLIC augscope_image
    PRIVATE libdeflate::libdeflate_shared ZLIB::ZLIB ${ITK_LIBRARIES})
  target_include_directories(augscope_io SYSTEM PRIVATE ${ITK_INCLUDE_DIRS})
  target_compile_definitions(augscope_io PUBLIC AUGSCOPE_NIFTI AUGSCOPE_ITK)
elseif(AUGSCOPE_BUNDLED_NIFTI)
  add_augscope_library(io DIRECTORIES io io/nifti PUBLIC augscope_image PRIVATE augscope_nifti)
  target_compile_definitions(augscope_io PUBLIC AUGSCOPE_CORE_ONLY AUGSCOPE_NIFTI)
else()
  add_augscope_library(io PUBLIC augscope_image)
  target_compile_definitions(augscope_io PUBLIC AUGSCOPE_CORE_ONLY)
endif()
enable_loop_vectorization(augscope_io)

add_augscope_library(labels PUBLIC augscope_image augscope_formats)
add_augscope_library(datasets DIRECTORIES datasets datasets/* PUBLIC augscope_labels augscope_io augscope_pipeline)
enable_loop_vectorization(augscope_datasets)
if(NOT AUGSCOPE_CORE_ONLY)
  target_link_libraries(augscope_datasets PRIVATE Blosc2::blosc2_shared)
endif()

add_augscope_library(metrics PUBLIC augscope_datasets)
add_augscope_library(runs PUBLIC augscope_datasets augscope_metrics)

add_kernel_library(nn_kernels DIRECTORIES nn/kernels)
add_augscope_library(winograd DIRECTORIES nn/winograd PUBLIC augscope_compute)
target_compile_options(augscope_winograd PRIVATE -ffp-contract=fast -Wno-psabi)
add_augscope_library(nn PUBLIC augscope_datasets augscope_nn_kernels PRIVATE augscope_winograd augscope_torch)

add_augscope_library(inference PUBLIC augscope_nn augscope_runs PRIVATE augscope_torch)
add_augscope_library(analysis DIRECTORIES analysis analysis/* PUBLIC augscope_inference augscope_metrics)

add_augscope_library(training DIRECTORIES training training/* PUBLIC augscope_inference
  PRIVATE augscope_analysis augscope_torch)
# LibTorch's c10d headers include Gloo's, which are not distributed with it.
foreach(header algorithm common/error context rendezvous/store transport/device)
  file(CONFIGURE OUTPUT "declared/gloo/${header}.h" CONTENT "#include \"training/distributed/gloo_declarations.h\"\n")
endforeach()
target_include_directories(augscope_training SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/declared")
target_compile_definitions(augscope_training PRIVATE USE_DISTRIBUTED USE_C10D_GLOO)
if(NCCL_INCLUDE_DIR)
  target_include_directories(augscope_training SYSTEM PRIVATE "${NCCL_INCLUDE_DIR}")
  target_compile_definitions(augscope_training PRIVATE USE_C10D_NCCL)
endif()

add_augscope_library(selftest PUBLIC augscope_training PRIVATE augscope_torch)

forbid_dependency(augscope_image "^augscope_(kernels|ops|transforms|pipeline)$")
forbid_dependency(augscope_io "^augscope_(kernels|ops|transforms|pipeline)$")
forbid_dependency(augscope_inference "^augscope_training$")

# The CUDA emulator, and the programs and tests that link it. They are in bin/emulated.

get_property(kernel_libraries GLOBAL PROPERTY AUGSCOPE_KERNEL_LIBRARIES)
foreach(library IN LISTS kernel_libraries)
  write_cuda_kernel_sources(library_sources ${library} cpp)
  list(APPEND emulated_sources ${library_sources})
endforeach()
add_library(emulated_kernels OBJECT ${emulated_sources})
add_library(injected_bugs OBJECT emulator/injected_bugs.cpp)
foreach(target emulated_kernels injected_bugs)
  target_include_directories(${target} BEFORE PRIVATE emulator/include . "${PROJECT_SOURCE_DIR}/core"
    "${PROJECT_SOURCE_DIR}/core/augment")
  # Contraction into FMA matches nvcc, and the CPU's kernels.
  target_compile_options(${target} PRIVATE -O2 -mfma -ffp-contract=fast -fno-math-errno -fno-strict-aliasing
    -fsanitize=kernel-address -fsanitize-coverage=trace-pc "SHELL:-include cuda_runtime.h")
endforeach()

add_library(emulator OBJECT emulator/memory.cpp emulator/runtime.cpp emulator/scheduler.cpp emulator/statistics.cpp)
target_compile_options(emulator PRIVATE -O2)
target_link_libraries(emulator PUBLIC augscope_testing augscope_torch)
set_target_properties(emulated_kernels injected_bugs emulator PROPERTIES AUTOMOC OFF)

function(add_emulated_executable target name)
  add_executable(${target})
  target_link_libraries(${target} PRIVATE ${ARGN} emulator emulated_kernels)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} AUTOMOC OFF
    RUNTIME_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/emulated")
endfunction()

function(add_emulated_test name)
  add_test(NAME emulated/${name} COMMAND ${ARGN} WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
  set_tests_properties(emulated/${name} PROPERTIES LABELS cuda-emulated COST 300
    ENVIRONMENT "AUGSCOPE=$<TARGET_FILE:emulated_augscope>;OMP_NUM_THREADS=1")
endfunction()

add_emulated_executable(emulated_augscope augscope augscope_main)
add_emulated_executable(emulated_explorer augscope-explorer augscope_explorer_main)
add_emulated_executable(emulated_fused_kernels_test fused_kernels_test fused_kernels_tests)
add_emulated_test(fused_kernels emulated_fused_kernels_test)

foreach(name emulator explorer)
  add_library(emulated_${name}_tests OBJECT emulated/${name}_test.cpp)
  target_link_libraries(emulated_${name}_tests PUBLIC augscope_testing augscope_ui_widgets Qt6::Test)
endforeach()
add_emulated_executable(emulated_emulator_test emulator_test emulated_emulator_tests injected_bugs)
add_emulated_executable(emulated_explorer_test explorer_test emulated_explorer_tests)
add_emulated_test(emulator emulated_emulator_test)
add_emulated_test(explorer ${xvfb_command} $<TARGET_FILE:emulated_explorer_test>)
set_tests_properties(emulated/explorer PROPERTIES RESOURCE_LOCK display)

find_package(Python REQUIRED COMPONENTS Interpreter)
file(GLOB emulated_python_tests CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/emulated" emulated/test_*.py)
foreach(file IN LISTS emulated_python_tests)
  add_emulated_test(${file} "${Python_EXECUTABLE}" -m pytest emulated/${file})
endforeach()

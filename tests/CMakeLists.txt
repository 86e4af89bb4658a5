set(CMAKE_UNITY_BUILD OFF)

set(CMAKE_CXX_FLAGS_RELEASE "-O0") # The code under test is optimized; -O0 shortens the compilation of the tests.

add_library(augscope_testing STATIC support/cases.cpp)
target_include_directories(augscope_testing PUBLIC .)
target_link_libraries(augscope_testing PUBLIC augscope_selftest)
target_compile_definitions(augscope_testing PUBLIC AUGSCOPE_SOURCE_DIR="${PROJECT_SOURCE_DIR}" PRIVATE
  AUGSCOPE_SCRATCH="${CMAKE_CURRENT_BINARY_DIR}" AUGSCOPE_DEFAULT_TEST_DATA="${PROJECT_SOURCE_DIR}/../shared/data")

set(CMAKE_AUTOMOC ON)

file(GLOB unit_tests CONFIGURE_DEPENDS unit/*_test.cpp)
foreach(file IN LISTS unit_tests)
  get_filename_component(name "${file}" NAME_WE)
  add_executable(${name} "${file}")
  target_link_libraries(${name} PRIVATE augscope_testing augscope_ui_models Qt6::Test)
  add_test(NAME unit/${name} COMMAND ${name})
  set_tests_properties(unit/${name} PROPERTIES LABELS unit ENVIRONMENT QT_QPA_PLATFORM=offscreen)
endforeach()

target_link_libraries(training_test PRIVATE augscope_training augscope_torch)

add_library(fused_kernels_tests OBJECT devices/fused_kernels_test.cpp)
target_link_libraries(fused_kernels_tests PUBLIC augscope_testing augscope_ui_models augscope_torch Qt6::Test)
add_executable(fused_kernels_test)
target_link_libraries(fused_kernels_test PRIVATE fused_kernels_tests)
add_test(NAME devices/fused_kernels COMMAND fused_kernels_test)
set_tests_properties(devices/fused_kernels PROPERTIES LABELS unit)

add_library(qt_tsan_annotations OBJECT support/qt_tsan_annotations.cpp)
target_link_libraries(qt_tsan_annotations PRIVATE Qt6::Core)
if(CMAKE_CXX_FLAGS MATCHES -fsanitize=thread)
  file(READ support/qt_tsan_annotations.cpp source)
  string(REGEX MATCHALL "_ZN[A-Za-z0-9_]+" wrapped_symbols "${source}")
  list(TRANSFORM wrapped_symbols PREPEND LINKER:--wrap=)
  target_link_options(qt_tsan_annotations INTERFACE ${wrapped_symbols})
  target_link_libraries(session_test PRIVATE qt_tsan_annotations)
  target_link_libraries(editing_test PRIVATE qt_tsan_annotations)
endif()

set(xvfb_command xvfb-run --auto-servernum "--server-args=-screen 0 1366x768x24" env -u WAYLAND_DISPLAY QT_QPA_PLATFORM=xcb)
file(GLOB gui_tests CONFIGURE_DEPENDS gui/*_test.cpp)
foreach(file IN LISTS gui_tests)
  string(REGEX REPLACE "^.*/(.*)_test\\.cpp$" "\\1" name "${file}")
  add_executable(${name}_test "${file}")
  target_link_libraries(${name}_test PRIVATE augscope_testing augscope_ui_widgets Qt6::Test)
  add_test(NAME gui/${name} COMMAND ${xvfb_command} $<TARGET_FILE:${name}_test>)
  set_tests_properties(gui/${name} PROPERTIES LABELS gui RESOURCE_LOCK display COST 400)
endforeach()
# packaging/fuzz links this with libFuzzer. Here it is compiled, so that the warnings and the linter see it.
add_library(fuzz_targets OBJECT fuzz/parsers.cpp)
target_link_libraries(fuzz_targets PRIVATE augscope_runs)
add_executable(loader_bench bench/loader.cpp)
target_link_libraries(loader_bench PRIVATE augscope_training)
add_executable(explorer_bench bench/explorer.cpp)
target_link_libraries(explorer_bench PRIVATE augscope_testing augscope_ui_widgets Qt6::Test)
add_test(NAME gui/window_in_software COMMAND ${xvfb_command} AUGSCOPE_SOFTWARE=1 EXPECT_SOFTWARE=1 $<TARGET_FILE:window_test>)
set_tests_properties(gui/window_in_software PROPERTIES LABELS gui RESOURCE_LOCK display COST 400)

# The emulator defines the sanitizers' hooks itself.
if(NOT CMAKE_CXX_FLAGS MATCHES -fsanitize)
  include(emulator/Emulator.cmake)
endif()

add_test(NAME parity/install COMMAND "${PROJECT_SOURCE_DIR}/packaging/install-reference-packages")
set_tests_properties(parity/install PROPERTIES LABELS parity FIXTURES_SETUP peers COST 1000)

add_test(NAME python/install COMMAND "${PROJECT_SOURCE_DIR}/packaging/python/install-for-tests")
set_tests_properties(python/install PROPERTIES LABELS python FIXTURES_REQUIRED peers FIXTURES_SETUP wheel COST 900
  ENVIRONMENT "AUGSCOPE_CUDA=0;CMAKE_BUILD_PARALLEL_LEVEL=1")

# Each Python file is one test, labelled by its directory. Those of parity/ and python/ need the peers' environment.
find_package(Python REQUIRED COMPONENTS Interpreter)
file(GLOB python_tests CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */test_*.py)
list(FILTER python_tests EXCLUDE REGEX "^emulated/")
foreach(file IN LISTS python_tests)
  get_filename_component(directory "${file}" DIRECTORY)
  if(directory MATCHES "parity|python")
    add_test(NAME ${file} COMMAND "${PROJECT_SOURCE_DIR}/build/peers/bin/python" -m pytest ${file})
    set_tests_properties(${file} PROPERTIES FIXTURES_REQUIRED peers COST 500)
    if(directory STREQUAL python)
      set_tests_properties(${file} PROPERTIES FIXTURES_REQUIRED wheel)
    endif()
  else()
    add_test(NAME ${file} COMMAND "${Python_EXECUTABLE}" -m pytest ${file})
  endif()
  set_tests_properties(${file} PROPERTIES LABELS ${directory} WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    ENVIRONMENT "AUGSCOPE=$<TARGET_FILE:augscope>;OMP_NUM_THREADS=1"
    SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped(, [0-9]+ warnings?)? in ") # pytest's summary when every case is skipped
endforeach()
set_tests_properties(gui/test_explore.py PROPERTIES RESOURCE_LOCK display)

set_tests_properties(cli/test_cuda.py PROPERTIES LABELS cuda)

# Tests run concurrently, so idle threads must not spin. Without cached bytecode, each import of nnU-Net takes 30 s.
get_property(tests DIRECTORY PROPERTY TESTS)
set_property(TEST ${tests} APPEND PROPERTY ENVIRONMENT KMP_BLOCKTIME=0 OMP_WAIT_POLICY=PASSIVE PYTHONDONTWRITEBYTECODE=)

add_augscope_library(cli PUBLIC augscope_config)
target_compile_definitions(augscope_cli INTERFACE AUGSCOPE_VERSION="${PROJECT_VERSION}")

# Object libraries, so that the tests can link the same code with the CUDA emulator.
file(GLOB commands CONFIGURE_DEPENDS commands/*.cpp)
add_library(augscope_main OBJECT main.cpp ${commands})
target_link_libraries(augscope_main PUBLIC augscope_cli augscope_analysis augscope_selftest)
forbid_dependency(augscope_main "^(Qt6|VTK)::")
add_executable(augscope)
target_link_libraries(augscope PRIVATE augscope_main)

if(NOT AUGSCOPE_CORE_ONLY)
  add_library(augscope_explorer_main OBJECT explorer.cpp)
  target_link_libraries(augscope_explorer_main PUBLIC augscope_cli augscope_ui_widgets)
  forbid_dependency(augscope_explorer_main "^augscope_training$")
  add_executable(augscope-explorer)
  target_link_libraries(augscope-explorer PRIVATE augscope_explorer_main)
endif()

if(AUGSCOPE_PYTHON_PACKAGE OR (BUILD_TESTING AND NOT AUGSCOPE_CORE_ONLY))
  add_subdirectory(python)
endif()

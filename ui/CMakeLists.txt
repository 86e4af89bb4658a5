set(CMAKE_AUTOMOC ON)

# Each feature has models, which hold its state and need no window, and widgets, which display the models.
add_augscope_library(ui_models INCLUDE_ROOT .. DIRECTORIES ui/*/models PUBLIC augscope_analysis Qt6::Gui)
target_compile_definitions(augscope_ui_models PUBLIC QT_NO_KEYWORDS)

add_augscope_library(ui_widgets INCLUDE_ROOT .. DIRECTORIES ui/*/widgets PUBLIC augscope_ui_models Qt6::Widgets
  PRIVATE Qt6::OpenGLWidgets Qt6::Svg ${VTK_LIBRARIES})
vtk_module_autoinit(TARGETS augscope_ui_widgets MODULES ${VTK_LIBRARIES})
qt_add_resources(augscope_ui_widgets icons PREFIX / BASE ../resources
  FILES ../resources/augscope.svg ../resources/icons.svg)

forbid_dependency(augscope_ui_models "Widgets|^VTK::")
forbid_dependency(augscope_ui_widgets "^augscope_training$")

# Defines the project's libraries and enforces the dependencies between them. docs/architecture.md has the graph.

# add_augscope_library(<name> [INCLUDE_ROOT <directory>] [DIRECTORIES <glob>...] [PUBLIC <target>...] [PRIVATE <target>...])
#
# Adds the static library augscope_<name>, with the sources and headers in DIRECTORIES (default: <name>). DIRECTORIES
# and the headers' include paths are relative to INCLUDE_ROOT (default: the current source directory).
function(add_augscope_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" INCLUDE_ROOT "DIRECTORIES;PUBLIC;PRIVATE")
  if(NOT arg_DIRECTORIES)
    set(arg_DIRECTORIES ${name})
  endif()
  get_filename_component(include_root "${CMAKE_CURRENT_SOURCE_DIR}/${arg_INCLUDE_ROOT}" ABSOLUTE)
  set(sources "")
  foreach(directory IN LISTS arg_DIRECTORIES)
    file(GLOB files CONFIGURE_DEPENDS "${include_root}/${directory}/*.cpp" "${include_root}/${directory}/*.h")
    list(APPEND sources ${files})
  endforeach()

  set(target augscope_${name})
  add_library(${target} STATIC ${sources})
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${include_root}>")
  target_link_libraries(${target} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  set_target_properties(${target} PROPERTIES AUGSCOPE_INCLUDE_ROOT "${include_root}" AUGSCOPE_SOURCES "${sources}")
  set_property(GLOBAL APPEND PROPERTY AUGSCOPE_LIBRARIES ${target})
endfunction()

# Sets <output_variable> to <target> and everything that it links, directly or through this project's other targets.
function(get_link_closure output_variable target)
  set(closure "")
  set(pending ${target})
  while(pending)
    list(POP_FRONT pending dependency)
    if(NOT dependency IN_LIST closure)
      list(APPEND closure "${dependency}")
      if(dependency MATCHES "^augscope" AND TARGET "${dependency}")
        get_property(libraries TARGET ${dependency} PROPERTY LINK_LIBRARIES)
        list(APPEND pending ${libraries})
      endif()
    endif()
  endwhile()
  set(${output_variable} ${closure} PARENT_SCOPE)
endfunction()

# Sets <output_variable> to the include paths of the headers of <target>, such as pipeline/batch.h.
function(get_include_paths output_variable target)
  get_property(headers TARGET ${target} PROPERTY AUGSCOPE_SOURCES)
  set(headers "${headers}")
  get_property(include_root TARGET ${target} PROPERTY AUGSCOPE_INCLUDE_ROOT)
  list(FILTER headers INCLUDE REGEX "\\.h$")
  set(include_paths "")
  foreach(header IN LISTS headers)
    file(RELATIVE_PATH include_path "${include_root}" "${header}")
    list(APPEND include_paths "${include_path}")
  endforeach()
  set(${output_variable} ${include_paths} PARENT_SCOPE)
endfunction()

# Fails the configuration if the link closure of <target> has a library whose name matches <pattern>.
function(forbid_dependency target pattern)
  get_link_closure(libraries ${target})
  list(FILTER libraries INCLUDE REGEX "${pattern}")
  if(libraries)
    list(JOIN libraries ", " names)
    message(FATAL_ERROR "${target} must not depend on ${names}; see docs/architecture.md")
  endif()
endfunction()

# Fails the build if a library includes a header of a library outside its link closure. Static libraries that share an
# include root would otherwise compile and link all the same.
function(add_include_check)
  get_property(libraries GLOBAL PROPERTY AUGSCOPE_LIBRARIES)
  set(manifest "set(libraries ${libraries})\n")
  set(checked_sources "")
  foreach(library IN LISTS libraries)
    get_property(sources TARGET ${library} PROPERTY AUGSCOPE_SOURCES)
    get_include_paths(headers ${library})
    get_link_closure(closure ${library})
    list(FILTER closure INCLUDE REGEX "^augscope_")
    foreach(variable sources headers closure)
      string(APPEND manifest "set(${library}_${variable} [=[${${variable}}]=])\n")
    endforeach()
    list(APPEND checked_sources ${sources})
  endforeach()
  set(manifest_file "${PROJECT_BINARY_DIR}/library_manifest.cmake")
  file(CONFIGURE OUTPUT "${manifest_file}" CONTENT "@manifest@" @ONLY)

  set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/CheckIncludes.cmake")
  add_custom_command(OUTPUT check_includes.stamp
    COMMAND "${CMAKE_COMMAND}" "-DMANIFEST_FILE=${manifest_file}" -P "${script}"
    COMMAND "${CMAKE_COMMAND}" -E touch check_includes.stamp
    DEPENDS ${checked_sources} "${manifest_file}" "${script}"
    COMMENT "Checking includes against the link graph" VERBATIM)
  add_custom_target(check_includes ALL DEPENDS check_includes.stamp)
endfunction()

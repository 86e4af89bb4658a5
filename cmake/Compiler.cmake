set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_OPTIMIZE_DEPENDENCIES ON) # A static library compiles without waiting for the libraries that it links.
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# Only loops over voxels benefit from -O3. Kernels.cmake enables it for their targets.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# Shared templates dominate the compile time, so ten files form one translation unit for the compiler and the linter.
# Names in anonymous namespaces must therefore be unique within a library.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 10)

# Aggregate initializers list only the members that differ from their defaults.
set(warnings -Wall -Wextra -Wshadow=local -Wno-missing-field-initializers -Wno-subobject-linkage)
if(AUGSCOPE_WERROR)
  list(APPEND warnings -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${warnings}>")
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-fno-semantic-interposition>")
add_link_options(LINKER:--as-needed)

# cmake -DMANIFEST_FILE=<file> -P CheckIncludes.cmake
#
# Reports each #include of a header whose library the including library does not link. add_include_check() in
# Libraries.cmake writes the manifest.
cmake_minimum_required(VERSION 3.24)
include("${MANIFEST_FILE}")

foreach(library IN LISTS libraries)
  foreach(header IN LISTS ${library}_headers)
    set(owner_${header} ${library})
  endforeach()
endforeach()

foreach(library IN LISTS libraries)
  foreach(source IN LISTS ${library}_sources)
    file(STRINGS "${source}" headers REGEX "^#include \"")
    list(TRANSFORM headers REPLACE "^#include \"([^\"]+)\".*" "\\1")
    foreach(header IN LISTS headers)
      if(DEFINED owner_${header} AND NOT "${owner_${header}}" IN_LIST ${library}_closure)
        message(SEND_ERROR "${source} includes ${header}, but ${library} does not link ${owner_${header}}")
      endif()
    endforeach()
  endforeach()
endforeach()

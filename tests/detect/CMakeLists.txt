hexatile_test(detect SOURCES *_test.cpp LINKS hexatile_detect)

# Stand-ins for a system's libraries. They lie apart, so that only a test that asks for them loads them.
add_library(stand_in_fastrpc MODULE stand_in_fastrpc.cpp)
add_library(stand_in_vulkan MODULE stand_in_vulkan.cpp)
set_target_properties(stand_in_fastrpc PROPERTIES OUTPUT_NAME cdsprpc)
set_target_properties(stand_in_vulkan PROPERTIES OUTPUT_NAME vulkan)
set_target_properties(stand_in_fastrpc stand_in_vulkan PROPERTIES
  SUFFIX .so.1 CXX_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-ins)

# windows/ builds this for Wine. Here it is only linted.
hexatile_tool(detect-only SOURCES detect_only.cpp LINKS hexatile_detect)
set_target_properties(detect-only PROPERTIES EXCLUDE_FROM_ALL ON)

# The code that differs on Android, compiled as it is there and run on Linux.
set(android_sources ${PROJECT_SOURCE_DIR}/src/fastrpc/system_posix.cpp ${PROJECT_SOURCE_DIR}/src/platform/native/cores.cpp)
set_source_files_properties(${android_sources} PROPERTIES COMPILE_DEFINITIONS __ANDROID__)
hexatile_test(android SOURCES *.cpp ${android_sources} LINKS hexatile_base ${CMAKE_DL_LIBS} LABELS nosan)

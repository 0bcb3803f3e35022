# The code that differs on Android, compiled with __ANDROID__ and run on Linux against a model of Android's linker.
set(android_sources src/fastrpc/system_posix.cpp src/os/library.cpp src/platform/native/cores.cpp
                    tool/detect/live_posix.cpp)
list(TRANSFORM android_sources PREPEND ${PROJECT_SOURCE_DIR}/)
set_source_files_properties(${android_sources} PROPERTIES COMPILE_DEFINITIONS __ANDROID__)
hexatile_test(android SOURCES *.cpp ${android_sources} LINKS hexatile_detect LABELS nosan)
target_include_directories(test_android PRIVATE bionic)
set_source_files_properties(android_test.cpp PROPERTIES COMPILE_DEFINITIONS DRIVER="$<TARGET_FILE:stand_in_fastrpc>")
target_link_options(test_android PRIVATE LINKER:--wrap=dlopen)
add_dependencies(test_android stand_in_fastrpc)

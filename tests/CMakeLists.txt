find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# ggml looks for its backends beside the program, and an unpacked one cannot find them anywhere else.
file(GLOB stale_backends ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/libggml-cpu-*.so)
file(GLOB cpu_backends ${GGML_LIBRARY_DIR}/libggml-cpu-*.so)
if(stale_backends)
  file(REMOVE ${stale_backends})
endif()
file(MAKE_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
foreach(backend ${cpu_backends})
  cmake_path(GET backend FILENAME name)
  file(CREATE_LINK ${backend} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name} SYMBOLIC)
endforeach()

add_custom_target(asan_tests)
add_custom_target(tsan_tests)

file(CONFIGURE OUTPUT nothing.cpp CONTENT "")
add_executable(test_headers EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/nothing.cpp)
target_link_libraries(test_headers PRIVATE GTest::gmock GTest::gtest_main)
target_compile_options(test_headers PRIVATE -O1)
hexatile_precompile(test_headers <gmock/gmock.h> <random>)

# hexatile_test(NAME SOURCES <glob>... LINKS <target>... [LABELS <label>...]) makes the program test_NAME.
# It also runs under ASan and UBSan, and with the label `threads` under TSan, unless it has the label `nosan`.
function(hexatile_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINKS;LABELS")
  hexatile_tool(test_${name} SOURCES ${arg_SOURCES} LINKS ${arg_LINKS} GTest::gmock GTest::gtest_main rapidcheck)
  target_compile_options(test_${name} PRIVATE -O1)
  target_precompile_headers(test_${name} REUSE_FROM test_headers)
  if(NOT "nosan" IN_LIST arg_LABELS)
    list(APPEND arg_LABELS asan)
    add_dependencies(asan_tests test_${name})
    if("threads" IN_LIST arg_LABELS)
      list(APPEND arg_LABELS tsan)
      add_dependencies(tsan_tests test_${name})
    endif()
  endif()
  add_test(NAME ${name} COMMAND test_${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" ENVIRONMENT "RC_PARAMS=seed=1" TIMEOUT 600)
endfunction()

# hexatile_guest_program(NAME SOURCES <glob>... [OBJECTS <target>...] [FOR_QEMU]) makes bin/NAME, a static
# Hexagon program for Linux that starts at guest::run() of guest/linux.h. The target's property HEXAGON_FILE names it.
function(hexatile_guest_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "FOR_QEMU" "" "SOURCES;OBJECTS")
  set(check code)
  if(arg_FOR_QEMU)
    set(check qemu)
  endif()
  hexatile_hexagon_objects(${name}_objects OPTIONS -I${PROJECT_SOURCE_DIR}/tests
                           SOURCES ${arg_SOURCES} ${PROJECT_SOURCE_DIR}/tests/guest/start.cpp)
  hexagon_link(${name} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${name} OBJECTS ${name}_objects ${arg_OBJECTS} FLAGS -static CHECK ${check})
endfunction()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

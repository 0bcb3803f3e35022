find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

add_custom_target(asan_tests)
add_custom_target(tsan_tests)

# hexatile_tool(NAME SOURCES <glob>... LINKS <target>...) makes the program NAME, for tests and benchmarks to run.
function(hexatile_tool name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINKS")
  file(GLOB sources CONFIGURE_DEPENDS ${arg_SOURCES})
  add_executable(${name} ${sources})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE ${arg_LINKS})
endfunction()

# hexatile_test(NAME SOURCES <glob>... LINKS <target>... [LABELS <label>...]) makes the program test_NAME.
# It also runs under ASan and UBSan, and with the label `threads` under TSan, unless it has the label `nosan`.
function(hexatile_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINKS;LABELS")
  hexatile_tool(test_${name} SOURCES ${arg_SOURCES} LINKS ${arg_LINKS} GTest::gmock GTest::gtest_main rapidcheck)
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

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

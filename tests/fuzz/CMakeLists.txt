# libFuzzer comes with clang, and needs AddressSanitizer to see an overrun.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR NOT HEXATILE_SANITIZE MATCHES "address")
  # Never built: this puts the sources in the compilation database, for the linter.
  file(GLOB sources *.cpp)
  add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL ${sources})
  target_include_directories(fuzz_sources PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(fuzz_sources PRIVATE hexatile_base)
  return()
endif()

# Coverage of the parser, the rules and the outer loops guides it. Kernels are only sanitised, for speed.
foreach(guide hexatile_wire hexatile_device)
  target_compile_options(${guide} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()

# Of the runtime, it needs only PlanBuilder.
hexatile_tool(fuzz_executor SOURCES *.cpp ${PROJECT_SOURCE_DIR}/src/runtime/plan.cpp LINKS hexatile_compiler)
add_dependencies(asan_tests fuzz_executor)
target_link_options(fuzz_executor PRIVATE -fsanitize=fuzzer)

set(options -max_len=4096 -timeout=60 -verbosity=0 -print_funcs=0 -artifact_prefix=${CMAKE_CURRENT_BINARY_DIR}/)
add_test(NAME fuzz_executor COMMAND fuzz_executor ${options} -seed=1 -runs=10000)
set_tests_properties(fuzz_executor PROPERTIES LABELS asan TIMEOUT 600)

set(HEXATILE_FUZZ_SECONDS 600 CACHE STRING "How long the fuzz target runs")
add_custom_target(fuzz
  COMMAND ${CMAKE_COMMAND} -E make_directory corpus
  COMMAND fuzz_executor ${options} -max_total_time=${HEXATILE_FUZZ_SECONDS} -print_final_stats=1 corpus
  USES_TERMINAL)

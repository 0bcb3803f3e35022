# These suites run the built programs as a user would. Each test_NAME.py is the ctest integration_NAME.
find_program(HEXATILE_PYTEST pytest)
if(NOT HEXATILE_PYTEST)
  message(STATUS "The integration tests need pytest, and will fail: pass -DHEXATILE_PYTEST, or use `make test`")
endif()

file(GLOB suites CONFIGURE_DEPENDS test_*.py)
foreach(suite ${suites})
  string(REGEX REPLACE ".*/test_(.*)\\.py" "integration_\\1" name ${suite})
  add_test(NAME ${name} COMMAND ${HEXATILE_PYTEST} ${suite} --build=${PROJECT_BINARY_DIR} --llama=${ggml_root}/bin)
  set_tests_properties(${name} PROPERTIES LABELS nosan TIMEOUT 900)
endforeach()

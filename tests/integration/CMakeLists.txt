# These suites run the built programs as a user would. Each test_NAME.py is the ctest integration_NAME.
find_program(HEXATILE_PYTEST pytest)
if(NOT HEXATILE_PYTEST)
  message(STATUS "The integration tests need pytest, and will fail: pass -DHEXATILE_PYTEST, or use `make test`")
endif()

# llama.cpp loads a backend of this name from its working folder.
add_library(decoy-backend MODULE decoy_backend.cpp)
target_link_libraries(decoy-backend PRIVATE hexatile_plugin)
set_target_properties(decoy-backend PROPERTIES OUTPUT_NAME ggml-hexagon CXX_VISIBILITY_PRESET default
                                               LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/decoy)

file(GLOB suites CONFIGURE_DEPENDS test_*.py)
foreach(suite ${suites})
  string(REGEX REPLACE ".*/test_(.*)\\.py" "integration_\\1" name ${suite})
  add_test(NAME ${name} COMMAND ${HEXATILE_PYTEST} -rs ${suite} --build=${PROJECT_BINARY_DIR} --llama=${ggml_root}/bin)
  set_tests_properties(${name} PROPERTIES LABELS nosan TIMEOUT 900)
endforeach()

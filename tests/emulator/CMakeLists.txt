if(NOT TARGET hexatile-emulate OR NOT HEXAGON_FOUND OR HEXATILE_SANITIZE)
  return()
endif()

hexatile_sim_program(list-unsupported ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} SOURCES list_unsupported.cpp LINKS hexatile_emulator)
target_link_options(list-unsupported PRIVATE -pie)

# Never built here: test_programs.py compiles it in many ways. This puts it in the compilation database.
hexatile_hexagon_objects(ordinary_program SOURCES ordinary.cpp OPTIONS -I${PROJECT_SOURCE_DIR}/tests)

file(GLOB suites CONFIGURE_DEPENDS test_*.py)
foreach(suite ${suites})
  string(REGEX REPLACE ".*/test_(.*)\\.py" "emulator_\\1" name ${suite})
  add_test(NAME ${name} COMMAND ${HEXATILE_PYTEST} ${suite} --build=${PROJECT_BINARY_DIR})
  set_tests_properties(${name} PROPERTIES LABELS nosan TIMEOUT 600)
endforeach()

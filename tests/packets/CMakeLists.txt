if(NOT HEXATILE_DSP_VERSIONS)
  return()
endif()

add_test(NAME packets COMMAND ${Python3_EXECUTABLE} -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR})
list(JOIN HEXATILE_DSP_VERSIONS " " versions)
set(environment PYTHONPATH=${PROJECT_SOURCE_DIR}/scripts HEXAGON_CXX=${HEXAGON_CXX} HEXAGON_OBJDUMP=${HEXAGON_OBJDUMP}
                "DSP_VERSIONS=${versions}" DSP_FOLDER=${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
set_tests_properties(packets PROPERTIES LABELS nosan ENVIRONMENT "${environment}")

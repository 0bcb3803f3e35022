if(TARGET hexatile-sim)
  hexatile_test(hmx SOURCES *.cpp LINKS hexatile_runtime hexatile_sim_settings ggml::base)
  add_dependencies(test_hmx simulator)
endif()

foreach(version ${HEXATILE_DSP_VERSIONS})
  add_test(NAME hmx_words_v${version}
           COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/check_words.py
                   $<TARGET_PROPERTY:hexatile_htp_v${version},HEXAGON_FILE> ${version})
  set_tests_properties(hmx_words_v${version} PROPERTIES LABELS nosan ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/scripts)
endforeach()

hexatile_test(attention SOURCES *.cpp LINKS hexatile_runtime hexatile_sim_settings LABELS threads)
# The cases are declarations, which an optimiser only takes long over.
set_source_files_properties(attention_test.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
if(TARGET hexatile-sim AND 73 IN_LIST HEXATILE_DSP_VERSIONS)
  add_dependencies(test_attention simulator)
  list(TRANSFORM HEXATILE_DSP_VERSIONS PREPEND SIMULATES_V OUTPUT_VARIABLE simulated)
  target_compile_definitions(test_attention PRIVATE ${simulated})
  # The loops that are scheduled by hand, as they ship.
  add_test(NAME attention_emulated COMMAND test_attention --gtest_brief=1 --gtest_filter=*HmxTiling*/sm*)
  set_tests_properties(attention_emulated PROPERTIES LABELS nosan TIMEOUT 600 ENVIRONMENT HEXATILE_SIM_ENGINE=emulator)
endif()

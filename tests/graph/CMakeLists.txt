find_library(GGML_CPU_LIBRARY ggml PATHS ${GGML_LIBRARY_DIRS} NO_DEFAULT_PATH NO_CACHE REQUIRED)

# One engine a process, chosen by the same variables as in the plugin.
hexatile_test(graph SOURCES ggml_graph.cpp *_test.cpp LINKS hexatile_plugin ggml::base ${GGML_CPU_LIBRARY} LABELS threads)
target_link_options(test_graph PRIVATE LINKER:--allow-shlib-undefined)

function(graph_test_on name filter)
  add_test(NAME graph_${name} COMMAND test_graph --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(graph_${name} PROPERTIES LABELS nosan TIMEOUT 600 ENVIRONMENT "RC_PARAMS=seed=1;${ARGN}")
endfunction()
graph_test_on(portable "Ops.*:Recurrent.*" HEXATILE_CPU_KERNELS=portable)
graph_test_on(v73 "*" HEXATILE_COMPUTE=npu HEXATILE_SIMULATE=sm8550)
graph_test_on(v79 "Ops.*:Matmul.*:Recurrent.*" HEXATILE_COMPUTE=npu HEXATILE_SIMULATE=sm8750)
graph_test_on(emulated_v73 "Ops.*:Matmul.*:Recurrent.*" HEXATILE_COMPUTE=npu HEXATILE_SIMULATE=sm8550 HEXATILE_SIM_ENGINE=emulator)
graph_test_on(emulated_v81 "Ops.*:Recurrent.*" HEXATILE_COMPUTE=npu HEXATILE_SIMULATE=sm8850 HEXATILE_SIM_ENGINE=emulator)
# The DSP must keep a graph's values in VTCM, however long its next batch takes to come.
graph_test_on(slow_host Recurrent.AStateThatIsOverwrittenEarlyIsGatheredFirst HEXATILE_COMPUTE=npu HEXATILE_SIMULATE=sm8750 HEXATILE_SIM_FAULT=slow-host=80)

hexatile_tool(support-page SOURCES support_page.cpp LINKS hexatile_plugin hexatile_test_models)

# Stand-ins for hosts that this machine lacks.
add_library(other-ggml MODULE other_ggml.cpp)
set_target_properties(other-ggml PROPERTIES CXX_VISIBILITY_PRESET default)

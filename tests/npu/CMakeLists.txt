add_library(hexatile_test_network STATIC network.cpp)
target_include_directories(hexatile_test_network PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(hexatile_test_network PUBLIC hexatile_runtime hexatile_sim_settings)
if(TARGET simulator)
  add_dependencies(hexatile_test_network simulator)
endif()

hexatile_test(npu SOURCES fixture.cpp *_test.cpp LINKS hexatile_test_network LABELS threads)
target_compile_definitions(test_npu PRIVATE HEXATILE_SIM_LIBRARY="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libhexatile-sim.so")

hexatile_tool(bench-dispatch SOURCES dispatch_bench.cpp LINKS hexatile_test_network)

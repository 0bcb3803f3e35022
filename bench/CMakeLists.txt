hexatile_tool(measure-limits SOURCES limits.cpp LINKS hexatile_kernels Threads::Threads)

find_package(benchmark REQUIRED)
add_executable(bench-kernels kernels.cpp)
target_link_libraries(bench-kernels PRIVATE hexatile_kernels benchmark::benchmark)

hexatile_tool(bench-tiling SOURCES tiling.cpp LINKS hexatile_runtime)

if(TARGET hexatile-sim)
  hexatile_tool(count-npu-work SOURCES npu_work.cpp LINKS hexatile_test_network hexatile-sim)
  add_dependencies(count-npu-work simulator)
endif()

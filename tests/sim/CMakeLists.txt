if(NOT TARGET hexatile-sim)
  return()
endif()

set(platform ${PROJECT_SOURCE_DIR}/src/platform/hexagon)
file(GLOB scenarios CONFIGURE_DEPENDS device/*.cpp)
hexatile_sim_program(scenarios ${CMAKE_CURRENT_BINARY_DIR}/programs
                     SOURCES ${scenarios} ${platform}/cache.cpp ${platform}/dma.cpp ${platform}/threads.cpp)

hexatile_test(sim SOURCES *.cpp LINKS hexatile-sim hexatile_sim_settings LABELS threads)
target_compile_definitions(test_sim PRIVATE HEXATILE_SCENARIOS="${CMAKE_CURRENT_BINARY_DIR}/programs")
set_source_files_properties(models_test.cpp PROPERTIES COMPILE_DEFINITIONS
                            HEXATILE_MANUAL="${PROJECT_SOURCE_DIR}/docs/simulator.md")
add_dependencies(test_sim scenarios-native)
if(HEXAGON_FOUND AND HEXAGON_QEMU)
  add_dependencies(test_sim scenarios-qemu)
  target_compile_definitions(test_sim PRIVATE HEXATILE_HAS_QEMU)
endif()

if(NOT TARGET hexatile-sim OR NOT HEXAGON_FOUND)
  return()
endif()

# The scenarios, as a program for the native engine and as DSP libraries for the emulator.
set(programs ${CMAKE_CURRENT_BINARY_DIR}/programs)
set(platform ${PROJECT_SOURCE_DIR}/src/platform/hexagon)
file(GLOB scenarios CONFIGURE_DEPENDS device/*.cpp ${platform}/*.cpp)
hexatile_native_program(scenarios-native ${programs} SOURCES ${scenarios})
hexatile_hexagon_objects(scenario_objects SOURCES ${scenarios})

hexatile_test(sim SOURCES *.cpp LINKS hexatile-sim hexatile_sim_settings LABELS threads)
target_compile_definitions(test_sim PRIVATE HEXATILE_SCENARIOS="${programs}")
add_dependencies(test_sim scenarios-native hexatile-sim-emulator)

foreach(version 73 75)
  hexatile_hexagon_objects(scenario_version_${version} VERSION ${version} SOURCES ${HEXAGON_RUNTIME}/version.cpp)
  # Some scenarios break the rules that the shipped libraries are checked for.
  hexagon_link(scenarios_v${version} ${programs}/v${version}.so OBJECTS scenario_objects scenario_version_${version}
               FLAGS ${HEXAGON_LIBRARY_FLAGS} CHECK --finish none)
  add_dependencies(test_sim scenarios_v${version})
endforeach()

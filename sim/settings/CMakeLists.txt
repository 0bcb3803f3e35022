# The simulator's settings. The tool uses them on every system, also where the simulator is not built.
hexatile_library(sim_settings SOURCES *.cpp LINKS hexatile_base)

# All that src/ knows of the simulator: see ReplacementDriver in src/base/settings.h.
target_compile_definitions(hexatile_base PRIVATE
  [[HEXATILE_REPLACEMENT_DRIVER="HEXATILE_SIMULATE","libhexatile-sim.so","the simulator"]])

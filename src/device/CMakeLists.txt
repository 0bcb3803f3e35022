# The device program as the CPU engine runs it and the host plans with it. The skel is the DSP's alone.
hexatile_library(device SOURCES *.cpp ops/*.cpp matmul/*.cpp attention/*.cpp recurrent/*.cpp
  LINKS hexatile_kernels hexatile_platform hexatile_wire hexatile_tiles)

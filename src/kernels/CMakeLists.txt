# The CPU engine's kernels. The Hexagon builds compile generic/, hvx/ and hmx/ themselves.

# hexatile_kernel_set(TARGET NAME FOLDER [<flag>...]) compiles generic/ and FOLDER into the namespace
# kernels::NAME, as the object library TARGET_NAME, and adds that to TARGET.
function(hexatile_kernel_set target name folder)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  file(GLOB sources CONFIGURE_DEPENDS ${here}/generic/*.cpp ${here}/${folder}/*.cpp)
  add_library(${target}_${name} OBJECT ${sources})
  target_compile_definitions(${target}_${name} PRIVATE HEXATILE_ISA=${name})
  # Optimised in every build type. An inline function left out of line would be compiled with these flags,
  # and the linker could give that copy to baseline code.
  target_compile_options(${target}_${name} PRIVATE -O3 -ffp-contract=fast -fno-math-errno ${ARGN})
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:${target}_${name}>)
endfunction()

# hexatile_kernel_sets(TARGET PROCESSOR [<flag>...]) adds every set that cpu_sets.cpp names for PROCESSOR.
function(hexatile_kernel_sets target processor)
  hexatile_kernel_set(${target} portable portable ${ARGN})
  if(processor MATCHES "^(x86_64|AMD64|amd64)$")
    set(avx2 -mavx2 -mfma -mf16c ${ARGN})
    hexatile_kernel_set(${target} avx2 cpu ${avx2})
    hexatile_kernel_set(${target} avx512 cpu ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  elseif(processor MATCHES "^(aarch64|ARM64|arm64)$")
    hexatile_kernel_set(${target} dotprod cpu -march=armv8.2-a+fp16+dotprod ${ARGN})
    hexatile_kernel_set(${target} i8mm cpu -march=armv8.2-a+fp16+dotprod+i8mm ${ARGN})
  endif()
endfunction()

hexatile_library(kernels SOURCES cpu_sets.cpp LINKS hexatile_base hexatile_tiles)
hexatile_kernel_sets(hexatile_kernels ${CMAKE_SYSTEM_PROCESSOR})

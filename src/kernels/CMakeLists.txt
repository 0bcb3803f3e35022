# The CPU engine's kernels. The Hexagon builds compile generic/, hvx/ and hmx/ themselves.
hexatile_library(kernels SOURCES cpu_sets.cpp LINKS hexatile_base)
if(TARGET hexatile_tiles)
  target_link_libraries(hexatile_kernels PUBLIC hexatile_tiles)
endif()

# kernel_set(NAME SOURCES <glob>... [FLAGS <flag>...]) compiles generic/ and SOURCES into kernels::NAME.
function(kernel_set name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;FLAGS")
  file(GLOB sources CONFIGURE_DEPENDS generic/*.cpp ${arg_SOURCES})
  if(NOT sources)
    return()
  endif()
  add_library(hexatile_kernels_${name} OBJECT ${sources})
  target_compile_definitions(hexatile_kernels_${name} PRIVATE HEXATILE_ISA=${name})
  # Optimised in every build type. An inline function left out of line would be compiled with FLAGS, and
  # the linker could give that copy to baseline code.
  target_compile_options(hexatile_kernels_${name} PRIVATE -O3 -ffp-contract=fast -fno-math-errno ${arg_FLAGS})
  target_sources(hexatile_kernels PRIVATE $<TARGET_OBJECTS:hexatile_kernels_${name}>)
endfunction()

kernel_set(portable SOURCES portable/*.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2 -mavx2 -mfma -mf16c)
  kernel_set(avx2 SOURCES cpu/*.cpp FLAGS ${avx2})
  kernel_set(avx512 SOURCES cpu/*.cpp FLAGS ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|ARM64|arm64)$")
  kernel_set(dotprod SOURCES cpu/*.cpp FLAGS -march=armv8.2-a+dotprod)
  kernel_set(i8mm SOURCES cpu/*.cpp FLAGS -march=armv8.2-a+dotprod+i8mm)
endif()

foreach(part rows attention)
  file(GLOB found CONFIGURE_DEPENDS generic/${part}*.cpp)
  if(found)
    target_compile_definitions(hexatile_kernels PRIVATE HAS_${part})
  endif()
endforeach()

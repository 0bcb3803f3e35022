hexatile_test(hvx SOURCES *_test.cpp engines.cpp LINKS hexatile_hvx_model)

# The simd interface, compiled once for each instruction set.
function(simd_probe isa)
  add_library(simd_probe_${isa} OBJECT simd_probe.cpp)
  target_compile_definitions(simd_probe_${isa} PRIVATE HEXATILE_ISA=${isa})
  target_compile_options(simd_probe_${isa} PRIVATE -O2 ${ARGN})
  target_link_libraries(test_hvx PRIVATE simd_probe_${isa})
endfunction()

simd_probe(portable)
simd_probe(hvx -DHEXATILE_ISA_HVX)
target_link_libraries(simd_probe_hvx PRIVATE hexatile_hvx_model)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  simd_probe(avx2 -march=x86-64-v3)
  simd_probe(avx512 -march=x86-64-v4)
endif()

if(HEXAGON_FOUND AND TARGET hexatile-emulate)
  hexatile_guest_program(hvx_probe SOURCES simd_probe.cpp guest.cpp)
  add_dependencies(test_hvx hvx_probe hexatile-emulate)
  target_compile_definitions(test_hvx PRIVATE EMULATOR="$<TARGET_FILE:hexatile-emulate>"
                                              HVX_PROBE="$<TARGET_PROPERTY:hvx_probe,HEXAGON_FILE>")
endif()

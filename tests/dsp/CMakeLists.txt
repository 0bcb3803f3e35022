# The platform layer runs on the host here, over a firmware that records its calls.
set(layer ${PROJECT_SOURCE_DIR}/src/platform/hexagon)
hexatile_test(hexagon_platform SOURCES platform_test.cpp dma_test.cpp fake_firmware.cpp
                                       ${layer}/cache.cpp ${layer}/dma.cpp ${layer}/threads.cpp)
target_link_libraries(test_hexagon_platform PRIVATE hexatile_hvx_model)

if(NOT HEXAGON_FOUND)
  return()
endif()

add_test(NAME dsp_checks COMMAND ${Python3_EXECUTABLE} -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR})
list(JOIN HEXAGON_LIBRARY_FLAGS " " library_flags)
set(environment PYTHONPATH=${PROJECT_SOURCE_DIR}/scripts HEXAGON_CXX=${HEXAGON_CXX} HEXAGON_LD=${HEXAGON_LD}
                HEXAGON_OBJDUMP=${HEXAGON_OBJDUMP} "HEXAGON_LIBRARY_FLAGS=${library_flags}")
set_tests_properties(dsp_checks PROPERTIES LABELS nosan ENVIRONMENT "${environment}")

if(HEXAGON_QEMU)
  hexatile_guest_program(runtime_guest FOR_QEMU SOURCES runtime_guest.cpp)
  hexatile_test(hexagon_runtime SOURCES runtime_test.cpp LABELS nosan)
  add_dependencies(test_hexagon_runtime runtime_guest)
  target_compile_definitions(test_hexagon_runtime PRIVATE QEMU="${HEXAGON_QEMU}"
                                                          GUEST="$<TARGET_PROPERTY:runtime_guest,HEXAGON_FILE>")
endif()

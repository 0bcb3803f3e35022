# One suite for the matmul kernels of every instruction set.
set(hvx ${PROJECT_SOURCE_DIR}/src/kernels/hvx)
hexatile_test(matmul SOURCES *.cpp ${hvx}/matmul*.cpp ${hvx}/prepare.cpp LINKS hexatile_kernels hexatile_hvx_model ggml::base)

if(HEXAGON_FOUND AND HEXAGON_QEMU AND NOT HEXATILE_SANITIZE)
  # The very objects that the simulator's qemu engine runs.
  add_custom_target(hvx_matmul_for_qemu)
  get_target_property(objects hexatile_device_qemu HEXAGON_OBJECTS)
  list(FILTER objects INCLUDE REGEX "kernels-hvx-(matmul|prepare)")
  set_target_properties(hvx_matmul_for_qemu PROPERTIES HEXAGON_OBJECTS "${objects}")
  add_dependencies(hvx_matmul_for_qemu hexatile_device_qemu)
  set(model ${PROJECT_SOURCE_DIR}/sim/units/hvx)
  hexatile_qemu_program(matmul-guest SOURCES guest/*.cpp ${model}/float.cpp ${model}/state.cpp
                        OBJECTS hvx_matmul_for_qemu OPTIONS -I${PROJECT_SOURCE_DIR}/tests)
  add_dependencies(test_matmul matmul-guest)
  target_compile_definitions(test_matmul PRIVATE QEMU="${HEXAGON_QEMU}"
                                                 GUEST="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/matmul-guest")
endif()

# The simulator: a stand-in libcdsprpc, and the programs that it starts as simulated DSPs.
add_subdirectory(settings)
add_subdirectory(units/hvx)
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(STATUS "The simulator is left out: it needs Linux and clang")
  return()
endif()

set(model ${PROJECT_SOURCE_DIR}/sim/units)
file(GLOB firmware_sources CONFIGURE_DEPENDS ${model}/*.cpp firmware/*.cpp)
set(native_sources ${firmware_sources})
set(qemu_sources ${firmware_sources})
list(FILTER native_sources EXCLUDE REGEX "os_qemu[^/]*$")
list(FILTER qemu_sources EXCLUDE REGEX "(os_native[^/]*|accesses.cpp)$")

# A simulated DSP lays out its own address space and switches stacks, which no sanitizer's runtime allows.
add_library(hexatile_sim_options INTERFACE)
target_compile_definitions(hexatile_sim_options INTERFACE HEXATILE_MODEL HEXATILE_ISA=hvx HEXATILE_ISA_HVX)
target_compile_options(hexatile_sim_options INTERFACE -O2 -fno-pic -fno-exceptions -ffp-contract=off
                                                      -U_FORTIFY_SOURCE)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(hexatile_sim_options INTERFACE -march=x86-64-v3)
  set_source_files_properties(${model}/hmx_arithmetic.cpp PROPERTIES COMPILE_OPTIONS -march=x86-64-v3)
endif()

# Device code reports its accesses to the model: see sim/units/shadow.h and accesses.cpp.
add_library(hexatile_sim_checks INTERFACE)
set(checks mapping-offset=0x8000000 mapping-scale=7 instrumentation-with-call-threshold=-1 opt-same-temp=0
           kernel-mem-intrinsic-prefix stack=0 globals=0)
list(TRANSFORM checks PREPEND "SHELL:-mllvm -asan-")
get_target_property(options hexatile_sim_options INTERFACE_COMPILE_OPTIONS)
target_compile_options(hexatile_sim_checks INTERFACE ${options} -fsanitize=kernel-address ${checks})
target_link_libraries(hexatile_sim_checks INTERFACE hexatile_sim_options)
target_link_libraries(hexatile_device_model PRIVATE hexatile_sim_checks)

add_library(hexatile_firmware OBJECT ${native_sources})
target_link_libraries(hexatile_firmware PRIVATE hexatile_sim_options)
set_target_properties(hexatile_device_model hexatile_firmware PROPERTIES UNSANITIZED ON)
if(HEXAGON_FOUND)
  hexatile_hexagon_objects(hexatile_firmware_qemu MODEL SCALAR SOURCES ${qemu_sources} ${model}/hvx/state.cpp)
  hexatile_hexagon_objects(hexatile_float_qemu MODEL SOURCES ${model}/hvx/float.cpp)
endif()

# hexatile_sim_program(NAME FOLDER [SOURCES <file>...] [NATIVE <target>...] [QEMU <target>...]) makes the
# targets and files NAME-native and NAME-qemu: device code, which defines hexatile_skel_handle_invoke, on
# the simulated firmware. Config::program names the one to run.
function(hexatile_sim_program name folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;NATIVE;QEMU")
  list(APPEND arg_SOURCES ${PROJECT_SOURCE_DIR}/sim/main.cpp)
  add_executable(${name}-native ${arg_SOURCES})
  target_link_libraries(${name}-native PRIVATE ${arg_NATIVE} hexatile_firmware hexatile_hvx_model hexatile_sim_checks)
  # DMA descriptors hold 32-bit addresses, so even statics must lie low.
  target_link_options(${name}-native PRIVATE -no-pie -static-libstdc++ -fno-sanitize=all)
  set_target_properties(${name}-native PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${folder} UNSANITIZED ON)
  if(HEXAGON_FOUND)
    hexatile_qemu_program(${name}-qemu OUTPUT ${folder}/${name}-qemu ALL SOURCES ${arg_SOURCES}
                          OBJECTS ${arg_QEMU} hexatile_firmware_qemu hexatile_float_qemu)
  endif()
endfunction()

file(GLOB driver_sources CONFIGURE_DEPENDS driver/*.cpp)
add_library(hexatile-sim SHARED ${driver_sources} ${model}/os_native_waiting.cpp ${model}/hmx_arithmetic.cpp)
set(qemu qemu-hexagon)
if(HEXAGON_QEMU)
  cmake_path(GET HEXAGON_QEMU FILENAME qemu)
endif()
set_source_files_properties(driver/handles.cpp PROPERTIES COMPILE_DEFINITIONS HEXATILE_QEMU="${qemu}")
target_link_libraries(hexatile-sim PRIVATE hexatile_sim_settings Threads::Threads ${CMAKE_DL_LIBS})
hexatile_precompile(hexatile-sim)
set_source_files_properties(${model}/hmx_arithmetic.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
# Callers declare its functions with record types of their own.
target_compile_options(hexatile-sim PRIVATE -fno-sanitize=function)
# Its threads watch the sessions, so it must not be unloaded under them.
target_link_options(hexatile-sim PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic)

hexatile_sim_program(hexatile-sim ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} NATIVE hexatile_device_model QEMU hexatile_device_qemu)

# All that --simulate needs on the native engine. The qemu engine also needs hexatile-sim-qemu.
add_custom_target(simulator)
add_dependencies(simulator hexatile-sim hexatile-sim-native)
if(TARGET dsp_libraries)
  add_dependencies(simulator dsp_libraries)
endif()

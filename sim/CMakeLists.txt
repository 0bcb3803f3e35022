# The simulator: a stand-in libcdsprpc, and the programs that it starts as simulated DSPs.
add_subdirectory(settings)
add_subdirectory(units/hvx)
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(STATUS "The simulator is left out: it needs Linux and clang")
  return()
endif()

# A simulated DSP lays out its own address space and switches stacks, which no sanitizer's runtime allows.
add_library(hexatile_sim_options INTERFACE)
target_compile_definitions(hexatile_sim_options INTERFACE HEXATILE_ISA=hvx HEXATILE_ISA_HVX)
target_compile_options(hexatile_sim_options INTERFACE -O2 -ffp-contract=off -U_FORTIFY_SOURCE)
target_link_libraries(hexatile_sim_options INTERFACE hexatile_hvx_model)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(hexatile_sim_options INTERFACE -march=x86-64-v3)
endif()

# Device code reports its accesses to the model: see units/shadow.h and native/accesses.cpp.
add_library(hexatile_sim_checks INTERFACE)
set(checks mapping-offset=0x100000000 mapping-scale=7 instrumentation-with-call-threshold=-1 opt-same-temp=0
           kernel-mem-intrinsic-prefix stack=0 globals=0)
list(TRANSFORM checks PREPEND "SHELL:-mllvm -asan-")
get_target_property(options hexatile_sim_options INTERFACE_COMPILE_OPTIONS)
target_compile_options(hexatile_sim_checks INTERFACE ${options} -fno-pic -fno-exceptions -fsanitize=kernel-address ${checks})
target_link_libraries(hexatile_sim_checks INTERFACE hexatile_sim_options)
target_link_libraries(hexatile_device_model PRIVATE hexatile_sim_checks)

find_package(nlohmann_json REQUIRED)

# hexatile_sim_library(NAME <glob>...) makes an object library for the process of a simulated DSP.
function(hexatile_sim_library name)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_library(${name} OBJECT ${sources})
  target_link_libraries(${name} PUBLIC hexatile_sim_options)
  set_target_properties(${name} PROPERTIES UNSANITIZED ON)
endfunction()

hexatile_sim_library(hexatile_units units/*.cpp clock/*.cpp)
target_link_libraries(hexatile_units PRIVATE nlohmann_json::nlohmann_json)
hexatile_sim_library(hexatile_firmware firmware/*.cpp)
hexatile_sim_library(hexatile_native_engine native/*.cpp)
set_target_properties(hexatile_device_model PROPERTIES UNSANITIZED ON)

# hexatile_sim_program(NAME FOLDER LINKS <target>... [SOURCES <file>...]) makes a simulated DSP's program.
function(hexatile_sim_program name folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;LINKS")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LINKS} hexatile_units)
  target_link_options(${name} PRIVATE -fno-sanitize=all)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${folder} UNSANITIZED ON)
endfunction()

# hexatile_native_program(NAME FOLDER [LINKS <target>...] [SOURCES <file>...]) makes one for the native engine, from
# device code that defines hexatile_skel_handle_invoke. Config::program names the one to run.
function(hexatile_native_program name folder)
  hexatile_sim_program(${name} ${folder} ${ARGN} LINKS hexatile_native_engine hexatile_firmware hexatile_sim_checks)
  # DMA descriptors hold 32-bit addresses, so even statics must lie low.
  target_link_options(${name} PRIVATE -no-pie -static-libstdc++)
endfunction()

hexatile_native_program(hexatile-sim-native ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} LINKS hexatile_device_model)

# The emulator is position-independent, which leaves all of the low 4 GiB to the guest.
hexatile_sim_library(hexatile_emulator emulator/*.cpp)
target_link_libraries(hexatile_emulator PUBLIC ${CMAKE_DL_LIBS})
hexatile_sim_program(hexatile-sim-emulator ${CMAKE_LIBRARY_OUTPUT_DIRECTORY} SOURCES emulator/programs/session.cpp
                     LINKS hexatile_emulator hexatile_firmware)
target_link_options(hexatile-sim-emulator PRIVATE -pie)
if(HEXATILE_TOOL)
  find_package(CLI11 REQUIRED)
  hexatile_sim_program(hexatile-emulate ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} SOURCES emulator/programs/emulate.cpp
                       LINKS hexatile_emulator CLI11::CLI11)
  target_link_options(hexatile-emulate PRIVATE -pie)
  set_source_files_properties(emulator/programs/emulate.cpp PROPERTIES COMPILE_OPTIONS -O0)
endif()

file(GLOB driver_sources CONFIGURE_DEPENDS driver/*.cpp)
add_library(hexatile-sim SHARED ${driver_sources} units/os_waiting.cpp)
target_link_libraries(hexatile-sim PRIVATE hexatile_sim_settings Threads::Threads ${CMAKE_DL_LIBS})
hexatile_precompile(hexatile-sim)
# Callers declare its functions with record types of their own.
target_compile_options(hexatile-sim PRIVATE -fno-sanitize=function)
# Its threads watch the sessions, so it must not be unloaded under them.
target_link_options(hexatile-sim PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic)

# All that --simulate needs.
add_custom_target(simulator)
add_dependencies(simulator hexatile-sim hexatile-sim-native hexatile-sim-emulator)
if(TARGET dsp_libraries)
  add_dependencies(simulator dsp_libraries)
endif()

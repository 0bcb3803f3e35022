# The device program, built for the NPU and for the simulator's native engine.
set(src ${PROJECT_SOURCE_DIR}/src)
set(DEVICE_SCALAR_SOURCES ${src}/wire/*.cpp ${src}/tiles/*.cpp ${src}/device/*.cpp ${src}/device/*/*.cpp
                          ${src}/platform/hexagon/*.cpp)
set(DEVICE_KERNEL_SOURCES ${src}/kernels/generic/*.cpp ${src}/kernels/hvx/*.cpp ${src}/kernels/hmx/*.cpp)

# For the native engine. It defines the same names as the CPU engine, so it needs a shared library of its own.
file(GLOB model_sources CONFIGURE_DEPENDS ${DEVICE_SCALAR_SOURCES} ${DEVICE_KERNEL_SOURCES})
add_library(hexatile_device_model OBJECT EXCLUDE_FROM_ALL ${model_sources})
target_compile_definitions(hexatile_device_model PUBLIC HEXATILE_ISA=hvx HEXATILE_ISA_HVX)
target_compile_options(hexatile_device_model PUBLIC -ffp-contract=off)

if(NOT HEXAGON_FOUND)
  return()
endif()

# Only kernels may use HVX, which a thread must hold first. The rest is the same code in every library.
hexatile_hexagon_objects(hexatile_scalar VERSION 68 SCALAR SOURCES ${DEVICE_SCALAR_SOURCES})

# The only layout that the DSP's loader takes.
set(HEXAGON_LIBRARY_FLAGS -shared -Bsymbolic --hash-style=sysv -z max-page-size=4096 -z norelro --no-rosegment
                          -z separate-loadable-segments)

# hexatile_dsp_library(NAME FILE <objects target>...) links and checks a library for the DSP's loader.
function(hexatile_dsp_library name file)
  cmake_path(GET file FILENAME soname)
  hexagon_link(${name} ${file} OBJECTS ${ARGN} FLAGS ${HEXAGON_LIBRARY_FLAGS} -soname ${soname} CHECK --finish library)
endfunction()

add_custom_target(dsp_libraries ALL)
foreach(version ${HEXATILE_DSP_VERSIONS})
  if(NOT version MATCHES "^(68|69|73|75|79|81)$")
    message(FATAL_ERROR "HEXATILE_DSP_VERSIONS has '${version}': the versions are 68, 69, 73, 75, 79 and 81")
  endif()
  hexatile_hexagon_objects(hexatile_kernels_v${version} VERSION ${version}
                           SOURCES ${DEVICE_KERNEL_SOURCES} ${HEXAGON_RUNTIME}/version.cpp)
  hexatile_dsp_library(hexatile_htp_v${version} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libhexatile-htp-v${version}.so
                       hexatile_kernels_v${version} hexatile_scalar)
  add_dependencies(dsp_libraries hexatile_htp_v${version})
endforeach()

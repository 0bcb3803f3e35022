cmake_minimum_required(VERSION 3.25)
project(hexatile VERSION 0.1.0 LANGUAGES CXX)

option(HEXATILE_TOOL "Build the hexatile command" ON)
option(HEXATILE_TESTS "Build the tests and benchmarks" OFF)
option(HEXATILE_WERROR "Treat warnings as errors" OFF)
set(HEXATILE_SANITIZE "" CACHE STRING "Sanitizers for host code, as in -fsanitize=")

include(cmake/options.cmake)
include(cmake/ggml.cmake)
include(cmake/hexagon.cmake)
include(cmake/device_program.cmake)

# Lowest layer first: a layer may use only those before it.
foreach(layer base tiles wire platform kernels device host sim ggml probe cli)
  if(EXISTS ${PROJECT_SOURCE_DIR}/src/${layer}/CMakeLists.txt)
    add_subdirectory(src/${layer})
  endif()
endforeach()

if(HEXATILE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

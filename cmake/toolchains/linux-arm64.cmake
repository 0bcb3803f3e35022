# Linux on ARM64, with the C and C++ libraries of Debian's g++-aarch64-linux-gnu.
include(${CMAKE_CURRENT_LIST_DIR}/linux-x64.cmake)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER_TARGET aarch64-linux-gnu)
set(CMAKE_CXX_COMPILER_TARGET aarch64-linux-gnu)

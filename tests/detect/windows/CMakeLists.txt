# Detection alone, for x64 Windows, so that Wine can run it: see `make test-windows`.
cmake_minimum_required(VERSION 3.25)
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_CXX_COMPILER x86_64-w64-mingw32-g++-posix)
project(detect VERSION 0.0.0 LANGUAGES CXX)

cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../..)
set(src ${PROJECT_SOURCE_DIR}/src)
set(HEXATILE_WERROR ON)
include(${PROJECT_SOURCE_DIR}/cmake/cross_packages.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/options.cmake)
add_link_options(-static -s)

add_subdirectory(${src}/base base)
add_subdirectory(${src}/os os)
add_subdirectory(${src}/fastrpc fastrpc)
add_subdirectory(${PROJECT_SOURCE_DIR}/sim/settings sim_settings)
hexatile_library(runtime SOURCES ${src}/runtime/system_memory.cpp LINKS hexatile_fastrpc nlohmann_json::nlohmann_json)
add_subdirectory(${PROJECT_SOURCE_DIR}/tool/detect detect)

add_executable(detect-only ../detect_only.cpp)
target_link_libraries(detect-only PRIVATE hexatile_detect)
add_library(cdsprpc SHARED ../stand_in_fastrpc.cpp)

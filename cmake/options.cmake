# Compiler settings and helpers that every host target shares.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
if(NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER "")
endif()

set(HEXATILE_WARNINGS -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(HEXATILE_WERROR)
  list(APPEND HEXATILE_WARNINGS -Werror)
endif()
add_compile_options(${HEXATILE_WARNINGS})
if(WIN32)
  add_compile_definitions(NOMINMAX)
endif()
include_directories(${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})

if(HEXATILE_SANITIZE)
  # A target with the property UNSANITIZED compiles as in a release, so the compiler's cache already has it.
  set(flags -O1 -gline-tables-only -UNDEBUG -fsanitize=${HEXATILE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options("$<$<NOT:$<BOOL:$<TARGET_PROPERTY:UNSANITIZED>>>:${flags}>")
  add_link_options(-fsanitize=${HEXATILE_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

# hexatile_library(NAME SOURCES <glob>... [LINKS <target>...]) makes the static library hexatile_NAME.
function(hexatile_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINKS")
  file(GLOB sources CONFIGURE_DEPENDS ${arg_SOURCES})
  add_library(hexatile_${name} STATIC ${sources})
  target_link_libraries(hexatile_${name} PUBLIC ${arg_LINKS})
endfunction()

# hexatile_tool(NAME SOURCES <glob>... LINKS <target>...) makes the program NAME, for tests and benchmarks to run.
function(hexatile_tool name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LINKS")
  file(GLOB sources CONFIGURE_DEPENDS ${arg_SOURCES})
  add_executable(${name} ${sources})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE ${arg_LINKS})
endfunction()

# hexatile_precompile(TARGET [<header>...]). Most of a host source's time, in clang-tidy too, goes to these headers.
function(hexatile_precompile target)
  target_precompile_headers(${target} PRIVATE <algorithm> <chrono> <filesystem> <fstream> <functional> <future> <map>
                            <memory> <set> <span> <vector> <fmt/ranges.h> ${ARGN})
endfunction()

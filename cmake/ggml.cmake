# Finds the ggml under GGML_PREFIX. The plugin needs only its headers, of any version; the tool and tests link it.
set(GGML_PREFIX "" CACHE PATH "Where ggml is installed: its headers are in GGML_PREFIX/include")

# Under pip, no Makefile has done this.
if(HEXATILE_SET_UP_LLAMA)
  execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/setup.sh llama COMMAND_ERROR_IS_FATAL ANY)
endif()

find_path(GGML_INCLUDE_DIR ggml-backend.h HINTS ${GGML_PREFIX}/include NO_CACHE REQUIRED)
cmake_path(SET ggml_root NORMALIZE ${GGML_INCLUDE_DIR}/..)
file(REAL_PATH ${ggml_root} ggml_root)
set(GGML_LIBRARY_DIRS ${ggml_root}/lib ${ggml_root}/lib64 ${ggml_root}/lib/${CMAKE_LIBRARY_ARCHITECTURE})

# Where the tool looks for llama.cpp, from its own folder.
set(LLAMA_PREFIX ${ggml_root})
if(HEXATILE_BUNDLED)
  set(LLAMA_PREFIX ..)
endif()

# Only ggml's and llama.cpp's headers are exposed: the prefix may hold another C library's too.
file(GLOB ggml_headers ${GGML_INCLUDE_DIR}/ggml*.h ${GGML_INCLUDE_DIR}/gguf.h ${GGML_INCLUDE_DIR}/llama*.h)
foreach(header ${ggml_headers})
  cmake_path(GET header FILENAME header_name)
  configure_file(${header} ${PROJECT_BINARY_DIR}/ggml-include/${header_name} COPYONLY)
endforeach()

add_library(ggml::headers INTERFACE IMPORTED)
target_include_directories(ggml::headers INTERFACE ${PROJECT_BINARY_DIR}/ggml-include)
if(NOT HEXATILE_TOOL AND NOT HEXATILE_TESTS AND NOT HEXATILE_DRIVER_TEST)
  return()
endif()

find_library(GGML_BASE_LIBRARY ggml-base PATHS ${GGML_LIBRARY_DIRS} NO_DEFAULT_PATH NO_CACHE REQUIRED)
message(STATUS "ggml: ${GGML_BASE_LIBRARY}")
cmake_path(GET GGML_BASE_LIBRARY PARENT_PATH GGML_LIBRARY_DIR)
add_library(ggml::base SHARED IMPORTED)
set_target_properties(ggml::base PROPERTIES IMPORTED_LOCATION ${GGML_BASE_LIBRARY} IMPORTED_IMPLIB ${GGML_BASE_LIBRARY})
target_link_libraries(ggml::base INTERFACE ggml::headers)

# Debian unstable's llama.cpp is unpacked with its own C library. A program that links it starts with that library's
# loader, and has an RPATH, which unlike a RUNPATH also serves the libraries that it loads.
file(GLOB ggml_loader ${GGML_LIBRARY_DIR}/ld-linux-*.so.?)
if(ggml_loader AND NOT ggml_root STREQUAL "/usr")
  target_link_options(ggml::base INTERFACE LINKER:--dynamic-linker=${ggml_loader},--disable-new-dtags,--allow-shlib-undefined)
endif()

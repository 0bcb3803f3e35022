# Finds the ggml under GGML_PREFIX. A plugin fits only the ggml that it was built for.
set(GGML_PREFIX "" CACHE PATH "Where ggml is installed: its headers are in GGML_PREFIX/include")

find_path(GGML_INCLUDE_DIR ggml-backend.h HINTS ${GGML_PREFIX}/include NO_CACHE REQUIRED)
file(REAL_PATH ${GGML_INCLUDE_DIR}/.. ggml_root)
set(GGML_LIBRARY_DIRS ${ggml_root}/lib ${ggml_root}/lib64 ${ggml_root}/lib/${CMAKE_LIBRARY_ARCHITECTURE})
find_library(GGML_BASE_LIBRARY ggml-base PATHS ${GGML_LIBRARY_DIRS} NO_DEFAULT_PATH NO_CACHE REQUIRED)

# Where the tool looks for llama.cpp, from its own folder.
set(LLAMA_PREFIX ${ggml_root})
if(HEXATILE_BUNDLED)
  set(LLAMA_PREFIX ..)
endif()

# No header holds the version, but the library's real name does.
file(REAL_PATH ${GGML_BASE_LIBRARY} ggml_base_file)
if(NOT GGML_VERSION AND ggml_base_file MATCHES "([0-9]+\\.[0-9]+\\.[0-9]+)[^/]*$")
  set(GGML_VERSION ${CMAKE_MATCH_1})
endif()
if(NOT GGML_VERSION)
  message(FATAL_ERROR "Cannot tell the version of ${ggml_base_file}: pass -DGGML_VERSION=X.Y.Z")
endif()
message(STATUS "ggml ${GGML_VERSION}: ${GGML_BASE_LIBRARY}")

# Only ggml's and llama.cpp's headers are exposed: the prefix may hold another C library's too.
file(GLOB ggml_headers ${GGML_INCLUDE_DIR}/ggml*.h ${GGML_INCLUDE_DIR}/gguf.h ${GGML_INCLUDE_DIR}/llama*.h)
foreach(header ${ggml_headers})
  cmake_path(GET header FILENAME header_name)
  configure_file(${header} ${PROJECT_BINARY_DIR}/ggml-include/${header_name} COPYONLY)
endforeach()

add_library(ggml::base SHARED IMPORTED)
set_target_properties(ggml::base PROPERTIES IMPORTED_LOCATION ${GGML_BASE_LIBRARY} IMPORTED_IMPLIB ${GGML_BASE_LIBRARY})
target_include_directories(ggml::base INTERFACE ${PROJECT_BINARY_DIR}/ggml-include)

if(NOT HEXATILE_TOOL)
  return()
endif()
add_subdirectory(detect)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
# Only the headers are needed: libcurl is loaded at the first download.
find_path(CURL_INCLUDE_DIR curl/curl.h REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp commands/*.cpp doctor/*.cpp hub/*.cpp plan/*.cpp)
list(FILTER sources EXCLUDE REGEX "/json.cpp$")  # it is in hexatile_detect
add_executable(hexatile ${sources})
target_link_libraries(hexatile PRIVATE hexatile_detect CLI11::CLI11 ggml::base nlohmann_json::nlohmann_json)
target_include_directories(hexatile SYSTEM PRIVATE ${CURL_INCLUDE_DIR})
# Nothing here is hot, and CLI11 is slow to optimise.
target_compile_options(hexatile PRIVATE -O1)
set_source_files_properties(main.cpp commands/doctor.cpp hub/http.cpp PROPERTIES COMPILE_DEFINITIONS HEXATILE_VERSION="${PROJECT_VERSION}")
set_source_files_properties(llama.cpp PROPERTIES COMPILE_DEFINITIONS HEXATILE_GGML_PREFIX="${LLAMA_PREFIX}")
hexatile_precompile(hexatile <nlohmann/json.hpp>)

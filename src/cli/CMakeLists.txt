if(NOT HEXATILE_TOOL)
  return()
endif()
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp */*.cpp)
add_executable(hexatile ${sources})
target_link_libraries(hexatile PRIVATE hexatile_probe CLI11::CLI11 ggml::base nlohmann_json::nlohmann_json)
# Nothing here is hot, and CLI11 is slow to optimise.
target_compile_options(hexatile PRIVATE -O1)
set_source_files_properties(main.cpp PROPERTIES COMPILE_DEFINITIONS HEXATILE_VERSION="${PROJECT_VERSION}")
set_source_files_properties(llama.cpp PROPERTIES COMPILE_DEFINITIONS HEXATILE_GGML_PREFIX="${LLAMA_PREFIX}")
hexatile_precompile(hexatile)

find_package(CLI11 REQUIRED)
find_library(GGML_LIBRARY ggml PATHS ${GGML_LIBRARY_DIRS} NO_DEFAULT_PATH NO_CACHE REQUIRED)
find_library(LLAMA_LIBRARY llama PATHS ${GGML_LIBRARY_DIRS} NO_DEFAULT_PATH NO_CACHE REQUIRED)

hexatile_tool(check-accuracy SOURCES *.cpp
  LINKS hexatile_base CLI11::CLI11 ggml::base ${GGML_LIBRARY} ${LLAMA_LIBRARY})
# llama.cpp's own dependencies are found when it is loaded.
target_link_options(check-accuracy PRIVATE LINKER:--allow-shlib-undefined)
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)  # CLI11 is slow to optimise

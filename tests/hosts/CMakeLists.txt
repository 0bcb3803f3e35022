# tests/integration runs these, and `make test-hosts` builds the same source against other versions of ggml.
find_library(GGML_LIBRARY ggml PATHS ${GGML_LIBRARY_DIRS} NO_DEFAULT_PATH NO_CACHE REQUIRED)
hexatile_tool(ggml-host SOURCES ggml_host.cpp LINKS ggml::base ${GGML_LIBRARY})
hexatile_tool(ggml-host-linked SOURCES ggml_host.cpp LINKS ggml::base ${GGML_LIBRARY} ggml-hexatile)
target_compile_definitions(ggml-host-linked PRIVATE LINKS_PLUGIN)
foreach(host ggml-host ggml-host-linked)
  target_compile_options(${host} PRIVATE -O0)
  target_link_options(${host} PRIVATE LINKER:--allow-shlib-undefined)
endforeach()

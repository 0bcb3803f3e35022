string(REPLACE "." ";" ggml_version_parts ${GGML_VERSION})
list(GET ggml_version_parts 0 ggml_major)
list(GET ggml_version_parts 1 ggml_minor)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ggml-hexatile MODULE ${sources})
target_compile_definitions(ggml-hexatile PRIVATE HEXATILE_GGML_MAJOR=${ggml_major} HEXATILE_GGML_MINOR=${ggml_minor})
target_link_libraries(ggml-hexatile PRIVATE hexatile_host)
if(NOT WIN32)
  # ggml unloads its backends while their threads may still exist.
  target_link_options(ggml-hexatile PRIVATE LINKER:-z,nodelete)
endif()

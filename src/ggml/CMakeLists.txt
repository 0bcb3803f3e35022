string(REPLACE "." ";" ggml_version_parts ${GGML_VERSION})
list(GET ggml_version_parts 0 ggml_major)
list(GET ggml_version_parts 1 ggml_minor)

hexatile_library(plugin SOURCES backend.cpp buffer.cpp device.cpp import.cpp logits.cpp reorder.cpp spanning_buffer.cpp
                 translate.cpp LINKS hexatile_runtime ggml::base)
target_compile_definitions(hexatile_plugin PUBLIC HEXATILE_GGML_MAJOR=${ggml_major} HEXATILE_GGML_MINOR=${ggml_minor})

add_library(ggml-hexatile MODULE registry.cpp)
target_link_libraries(ggml-hexatile PRIVATE hexatile_plugin)
if(WIN32)
  set_target_properties(ggml-hexatile PROPERTIES PREFIX "")
else()
  # ggml unloads its backends while their threads may still exist.
  target_link_options(ggml-hexatile PRIVATE LINKER:-z,nodelete)
endif()

find_library(USE_GGML_LIBRARY ggml PATHS ${GGML_LIBRARY_DIRS} NO_DEFAULT_PATH NO_CACHE REQUIRED)
find_library(USE_LLAMA_LIBRARY llama PATHS ${GGML_LIBRARY_DIRS} NO_DEFAULT_PATH NO_CACHE REQUIRED)

hexatile_test(use SOURCES *.cpp ../accuracy/evaluate.cpp
  LINKS hexatile_test_models ${USE_GGML_LIBRARY} ${USE_LLAMA_LIBRARY} LABELS nosan)
target_link_options(test_use PRIVATE LINKER:--allow-shlib-undefined)
target_compile_definitions(test_use PRIVATE HEXATILE_PLUGIN="$<TARGET_FILE:ggml-hexatile>")
add_dependencies(test_use ggml-hexatile)

add_test(NAME use_simulated COMMAND test_use --gtest_brief=1)
set_tests_properties(use_simulated PROPERTIES LABELS nosan TIMEOUT 600
  ENVIRONMENT "HEXATILE_COMPUTE=npu;HEXATILE_SIMULATE=sm8850")

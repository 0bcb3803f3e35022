hexatile_library(test_models SOURCES architectures.cpp builder.cpp encoders.cpp projectors.cpp recurrent.cpp writer.cpp
 LINKS hexatile_base ggml::base)
target_include_directories(hexatile_test_models PUBLIC ${PROJECT_SOURCE_DIR}/tests)
hexatile_tool(make-model SOURCES main.cpp LINKS hexatile_test_models)

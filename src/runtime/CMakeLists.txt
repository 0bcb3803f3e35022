find_package(nlohmann_json REQUIRED)

hexatile_library(runtime SOURCES *.cpp */*.cpp ../compiler/*.cpp ../ggml/translate.cpp
  LINKS hexatile_device hexatile_fastrpc ggml::base nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
hexatile_precompile(hexatile_runtime)

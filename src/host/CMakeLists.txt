find_package(nlohmann_json REQUIRED)

hexatile_library(host SOURCES *.cpp */*.cpp
  LINKS hexatile_device hexatile_base ggml::base nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
hexatile_precompile(hexatile_host)

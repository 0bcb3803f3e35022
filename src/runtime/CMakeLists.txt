find_package(nlohmann_json REQUIRED)

hexatile_library(runtime SOURCES *.cpp */*.cpp
  LINKS hexatile_compiler hexatile_fastrpc nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
hexatile_precompile(hexatile_runtime)

# Whole models run through this library, so every build type optimises it. Sanitizers still see the
# kernels' own loads and stores, which are inline.
hexatile_library(hvx_model SOURCES *.cpp)
target_compile_options(hexatile_hvx_model PRIVATE -O3)
# Code that uses the model finds its versions of the headers of Hexagon's instructions first.
target_compile_options(hexatile_hvx_model INTERFACE "SHELL:-iquote ${PROJECT_SOURCE_DIR}/sim/include")
set_target_properties(hexatile_hvx_model PROPERTIES UNSANITIZED ON)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # A loop over lanes vectorises only if all of qfloat.h is inlined into it, and clang's `flatten` is shallow.
  set_source_files_properties(float.cpp PROPERTIES COMPILE_OPTIONS "-mllvm;-inline-threshold=10000")
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(hexatile_hvx_model PRIVATE -march=x86-64-v3 -mprefer-vector-width=512)
endif()

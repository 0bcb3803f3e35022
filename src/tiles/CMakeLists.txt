hexatile_library(tiles SOURCES *.cpp)

# Conversions must round as ggml's do, on every target.
target_compile_options(hexatile_tiles PRIVATE -ffp-contract=off)

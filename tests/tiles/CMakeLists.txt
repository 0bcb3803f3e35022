hexatile_test(tiles SOURCES *.cpp LINKS hexatile_tiles ggml::base)

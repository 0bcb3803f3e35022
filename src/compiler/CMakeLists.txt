hexatile_library(compiler SOURCES *.cpp LINKS hexatile_device hexatile_base)

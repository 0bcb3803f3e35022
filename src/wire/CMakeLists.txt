hexatile_library(wire SOURCES *.cpp)

hexatile_library(probe SOURCES *.cpp LINKS hexatile_host)

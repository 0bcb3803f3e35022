hexatile_library(fastrpc SOURCES *.cpp LINKS hexatile_os)

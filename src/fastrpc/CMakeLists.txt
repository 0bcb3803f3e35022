hexatile_library(fastrpc SOURCES *.cpp LINKS hexatile_base ${CMAKE_DL_LIBS})

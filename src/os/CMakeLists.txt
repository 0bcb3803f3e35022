hexatile_library(os SOURCES *.cpp LINKS hexatile_base ${CMAKE_DL_LIBS} $<$<PLATFORM_ID:Windows>:bcrypt>)

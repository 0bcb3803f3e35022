hexatile_test(compiler SOURCES *.cpp LINKS hexatile_compiler)

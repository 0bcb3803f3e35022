hexatile_test(hybrid SOURCES *.cpp LINKS hexatile_test_network LABELS threads)

hexatile_test(platform SOURCES platform_test.cpp LINKS hexatile_platform LABELS threads)

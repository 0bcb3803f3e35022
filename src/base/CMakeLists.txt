hexatile_library(base SOURCES *.cpp LINKS fmt::fmt-header-only)

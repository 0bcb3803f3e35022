# The host's platform layer, for the CPU engine. The Hexagon builds have their own.
hexatile_library(platform SOURCES native/*.cpp LINKS Threads::Threads)

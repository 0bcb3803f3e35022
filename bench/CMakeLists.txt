hexatile_tool(measure-limits SOURCES limits.cpp LINKS hexatile_base Threads::Threads)

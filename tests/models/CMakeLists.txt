hexatile_tool(make-model SOURCES *.cpp LINKS hexatile_base ggml::base)

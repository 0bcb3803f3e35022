"""Reads Hexagon binaries, and checks what the compiler and the linker do not."""

# Linux on x86-64, built there. Programs need only the C library and the libgcc_s that it depends on.
set(CMAKE_C_COMPILER clang-22)
set(CMAKE_CXX_COMPILER clang++-22)
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-fuse-ld=lld -static-libstdc++ -Wl,--as-needed,--gc-sections")
endforeach()

# A stand-in for Linux's FastRPC driver, for `make test-driver`. Only its ARM64 build is used.
add_library(fastrpc-kernel MODULE EXCLUDE_FROM_ALL kernel.cpp dsp_process.cpp queue_service.cpp)
target_link_libraries(fastrpc-kernel PRIVATE hexatile_fastrpc hexatile_sim_settings Threads::Threads)
# It is preloaded, so it must export nothing but the functions that it replaces.
target_link_options(fastrpc-kernel PRIVATE LINKER:--exclude-libs,ALL)

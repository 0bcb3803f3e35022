#pragma once

#include <cstddef>
#include <cstdint>

// What a simulated DSP's process needs of Linux.
namespace hexatile::sim::units::os {

inline constexpr uint32_t kPageBytes = 64 * 1024;  // a multiple of any host's
inline constexpr uint64_t kForever = UINT64_MAX;

// Makes this process die with its parent, and calls `on_fault` for SIGSEGV, on an alternate stack.
void start(void (*on_fault)(uintptr_t address));
[[noreturn]] void exit(int status);
uint32_t parent();

uint64_t now_us();
// A futex that works across processes.
void wait(uint32_t* word, uint32_t value, uint64_t timeout_us);
void wake(uint32_t* word);

// Reserves inaccessible address space below 4 GiB, which is never freed. Null if there is none.
std::byte* reserve(uint32_t bytes);
// These work on reserved space. commit() gives it fresh zeros, or the start of a file if `fd` is one.
bool commit(std::byte* address, uint32_t bytes, int fd = -1);
void decommit(std::byte* address, uint32_t bytes);
void protect(std::byte* address, uint32_t bytes, bool accessible);
// Covers every page of the host's that the range touches.
void set_writable(std::byte* address, uint32_t bytes, bool writable);
void prefer_huge_pages(std::byte* address, uint32_t bytes);

// A whole file, wherever there is room.
std::byte* map_file(int fd, uint64_t bytes);
void unmap_file(std::byte* address, uint64_t bytes);
// Opens one of the parent's descriptors. Negative on failure.
int open_parents_file(int fd);
void close(int fd);

// Stacks are numbered. The process begins on the last one.
inline constexpr uint32_t kStacks = 25;
void prepare_stack(uint32_t index, std::byte* base, uint32_t bytes, void (*entry)());
void switch_stack(uint32_t from, uint32_t to);

}  // namespace hexatile::sim::units::os

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <csetjmp>
#include <csignal>
#include <cstdio>

#include "base/sizes.h"
#include "sim/units/machine.h"
#include "sim/units/os.h"
#include "sim/units/shadow.h"

namespace hexatile::sim::units::os {
namespace {

constexpr int kPrivate = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
constexpr int kReadWrite = PROT_READ | PROT_WRITE;

// Where reserve() looks next. The native engine's heap may lie above, and is overwritten: it must not be
// used.
uint64_t next_free = 128 * kMiB;

void (*fault_handler)(uintptr_t) = nullptr;
std::array<std::byte, 128 * kKiB> fault_stack;

struct Stack {
  ucontext_t first_entry;
  jmp_buf resumption;  // unlike swapcontext, this makes no system call
  bool entered;
};
std::array<Stack, kStacks> stacks;

}  // namespace

void start(void (*on_fault)(uintptr_t)) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  fault_handler = on_fault;
  const stack_t stack{.ss_sp = fault_stack.data(), .ss_size = fault_stack.size()};
  sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  action.sa_sigaction = [](int, siginfo_t* fault, void*) {
    fault_handler(reinterpret_cast<uintptr_t>(fault->si_addr));
  };
  sigaction(SIGSEGV, &action, nullptr);
  if (!commit(reinterpret_cast<std::byte*>(kShadowAddress), kShadowBytes)) exit(2);
}

void exit(int status) { _exit(status); }
uint32_t parent() { return getppid(); }

std::byte* reserve(uint32_t bytes) {
  // A static program for the emulator may lie anywhere.
  if (next_free < program_memory.end && next_free + bytes > program_memory.begin)
    next_free = round_up<uint64_t>(program_memory.end, kPageBytes);
  auto* address = reinterpret_cast<std::byte*>(next_free);
  if (next_free + bytes > UINT32_MAX - kPageBytes) return nullptr;
  next_free += round_up(bytes, kPageBytes);
  decommit(address, bytes);
  return address;
}

bool commit(std::byte* address, uint32_t bytes, int fd) {
  return mmap(address, bytes, kReadWrite, fd < 0 ? kPrivate : MAP_SHARED | MAP_FIXED, fd, 0) != MAP_FAILED;
}

void decommit(std::byte* address, uint32_t bytes) {
  if (mmap(address, bytes, PROT_NONE, kPrivate, -1, 0) == MAP_FAILED) exit(2);
}

void protect(std::byte* address, uint32_t bytes, bool accessible) {
  mprotect(address, bytes, accessible ? kReadWrite : PROT_NONE);
}

void set_writable(std::byte* address, uint32_t bytes, bool writable) {
  const size_t offset = address_of(address) % getpagesize();
  mprotect(address - offset, offset + bytes, writable ? kReadWrite : PROT_READ);
}

void prefer_huge_pages(std::byte* address, uint32_t bytes) { madvise(address, bytes, MADV_HUGEPAGE); }

std::byte* map_file(int fd, uint64_t bytes) {
  void* address = mmap(nullptr, bytes, kReadWrite, MAP_SHARED, fd, 0);
  return address == MAP_FAILED ? nullptr : static_cast<std::byte*>(address);
}

void unmap_file(std::byte* address, uint64_t bytes) { munmap(address, bytes); }

int open_parents_file(int fd) {
  std::array<char, 48> path{};
  std::snprintf(path.data(), path.size(), "/proc/%u/fd/%d", parent(), fd);
  return open(path.data(), O_RDWR);
}

void close(int fd) { ::close(fd); }

void prepare_stack(uint32_t index, std::byte* base, uint32_t bytes, void (*entry)()) {
  Stack& stack = stacks[index];
  getcontext(&stack.first_entry);
  stack.first_entry.uc_stack = {.ss_sp = base, .ss_size = bytes};
  makecontext(&stack.first_entry, entry, 0);
  stack.entered = false;
}

void switch_stack(uint32_t from, uint32_t to) {
  if (_setjmp(stacks[from].resumption) != 0) return;
  if (stacks[to].entered) _longjmp(stacks[to].resumption, 1);
  stacks[to].entered = true;
  setcontext(&stacks[to].first_entry);
}

}  // namespace hexatile::sim::units::os

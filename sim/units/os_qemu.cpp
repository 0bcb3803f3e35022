#include <array>

#include "platform/hexagon/runtime/linux.h"
#include "sim/units/machine.h"
#include "sim/units/os.h"

// Saves the registers that a call preserves, then takes those of another stack.
extern "C" void hexatile_switch_stack(uintptr_t* saved, uintptr_t next);
asm(R"(
  .text
  .p2align 4
  .type hexatile_switch_stack, @function
hexatile_switch_stack:
  allocframe(#48)
  memd(r29 + #0) = r17:16
  memd(r29 + #8) = r19:18
  memd(r29 + #16) = r21:20
  memd(r29 + #24) = r23:22
  memd(r29 + #32) = r25:24
  memd(r29 + #40) = r27:26
  memw(r0) = r29
  r29 = r1
  r17:16 = memd(r29 + #0)
  r19:18 = memd(r29 + #8)
  r21:20 = memd(r29 + #16)
  r23:22 = memd(r29 + #24)
  r25:24 = memd(r29 + #32)
  r27:26 = memd(r29 + #40)
  r30 = add(r29, #48)
  dealloc_return
)");

namespace hexatile::platform::model::os {
namespace {

using qemu::system_call;

enum Call : uint32_t {
  kOpenAt = 56,
  kClose = 57,
  kFutex = 98,
  kClockGetTime = 113,
  kSignalStack = 132,
  kSignalAction = 134,
  kProcessControl = 167,
  kParent = 173,
  kMap = 222,
  kProtect = 226,
};

constexpr uint32_t kReadWrite = 3;
constexpr uint32_t kShared = 0x01, kFixed = 0x10, kPrivate = 0x4022;  // anonymous, with no swap reserved
constexpr uint32_t kFrameWords = 14;  // of hexatile_switch_stack; the last is the return address

struct Time {
  uint32_t seconds;
  uint32_t nanoseconds;
};

void (*fault_handler)(uintptr_t) = nullptr;
alignas(8) std::array<std::byte, 32 * 1024> fault_stack;
std::array<uintptr_t, kStacks> stack_pointers;

std::byte* map(std::byte* address, uint32_t bytes, uint32_t protection, uint32_t flags, int fd) {
  const auto result =
      static_cast<uint32_t>(system_call(kMap, address_of(address), bytes, protection, flags, fd));
  return result > 0xFFFFF000 ? nullptr : pointer_to(result);
}

// The fourth word of a siginfo_t is the address.
void on_signal(int /*signal*/, const uint32_t* fault) { fault_handler(fault[3]); }

}  // namespace

void start(void (*on_fault)(uintptr_t)) {
  constexpr uint32_t kSetDeathSignal = 1, kKill = 9, kSegmentationFault = 11, kWithInfoOnStack = 0x08000004;
  system_call(kProcessControl, kSetDeathSignal, kKill);
  fault_handler = on_fault;
  const std::array<uintptr_t, 3> stack{address_of(fault_stack.data()), 0, fault_stack.size()};
  system_call(kSignalStack, address_of(&stack));
  const std::array<uintptr_t, 5> action{reinterpret_cast<uintptr_t>(on_signal), kWithInfoOnStack};
  system_call(kSignalAction, kSegmentationFault, address_of(&action), 0, sizeof(uint64_t));
}

void exit(int status) {
  for (;;) system_call(qemu::kExitGroup, status);
}

uint32_t parent() { return system_call(kParent); }

uint64_t now_us() {
  constexpr uint32_t kMonotonic = 1;
  Time time{};
  system_call(kClockGetTime, kMonotonic, address_of(&time));
  return time.seconds * 1'000'000ULL + time.nanoseconds / 1000;
}

void wait(uint32_t* word, uint32_t value, uint64_t timeout_us) {
  const Time timeout{static_cast<uint32_t>(timeout_us / 1'000'000),
                     static_cast<uint32_t>(timeout_us % 1'000'000 * 1000)};
  system_call(kFutex, address_of(word), 0, value, timeout_us == kForever ? 0 : address_of(&timeout));
}

void wake(uint32_t* word) { system_call(kFutex, address_of(word), 1, INT32_MAX); }

std::byte* reserve(uint32_t bytes) { return map(nullptr, bytes, 0, kPrivate, -1); }

bool back(std::byte* address, uint32_t bytes, int fd) {
  return map(address, bytes, kReadWrite, (fd < 0 ? kPrivate : kShared) | kFixed, fd) != nullptr;
}

void unback(std::byte* address, uint32_t bytes) { map(address, bytes, 0, kPrivate | kFixed, -1); }

void protect(std::byte* address, uint32_t bytes, bool accessible) {
  system_call(kProtect, address_of(address), bytes, accessible ? kReadWrite : 0);
}

void prefer_huge_pages(std::byte* /*address*/, uint32_t /*bytes*/) {}

std::byte* map_file(int /*fd*/, uint64_t /*bytes*/) { return nullptr; }
void unmap_file(std::byte* /*address*/, uint64_t /*bytes*/) {}

int borrow(int fd) {
  std::array<char, 48> path{};
  char* start = &path.back();
  const auto prepend = [&](const char* folder, uint32_t length, uint32_t number) {
    do *--start = static_cast<char>('0' + number % 10);
    while ((number /= 10) != 0);
    __builtin_memcpy(start -= length, folder, length);
  };
  prepend("/fd/", 4, fd);
  prepend("/proc/", 6, parent());
  constexpr uint32_t kForReadingAndWriting = 2;
  return system_call(kOpenAt, 0, address_of(start), kForReadingAndWriting);
}

void close(int fd) { system_call(kClose, fd); }

void prepare_stack(uint32_t index, std::byte* base, uint32_t bytes, void (*entry)()) {
  auto* frame = reinterpret_cast<uintptr_t*>(base + bytes) - kFrameWords;
  frame[kFrameWords - 1] = reinterpret_cast<uintptr_t>(entry);
  stack_pointers[index] = address_of(frame);
}

void switch_stack(uint32_t from, uint32_t to) {
  hexatile_switch_stack(&stack_pointers[from], stack_pointers[to]);
}

}  // namespace hexatile::platform::model::os

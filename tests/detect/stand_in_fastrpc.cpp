// A libcdsprpc that answers the capability query as a v79 would, unless STAND_IN_FASTRPC names a fault.
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <thread>

namespace {

bool has_fault(std::string_view fault) {
  const char* chosen = std::getenv("STAND_IN_FASTRPC");
  return chosen != nullptr && chosen == fault;
}

void hang() { std::this_thread::sleep_for(std::chrono::minutes(20)); }

[[gnu::constructor]] void on_load() {
  std::puts("real drivers print as they load, too");
  std::fflush(stdout);
  if (has_fault("hang-on-load")) hang();
}

}  // namespace

extern "C" {

int remote_handle_control(uint32_t request, uint32_t* query, uint32_t bytes) {
  if (has_fault("hang")) hang();
  if (has_fault("crash")) __builtin_trap();
  if (has_fault("exit")) std::_Exit(0);
  constexpr std::array<uint32_t, 7> kAttributes = {1, 1, 0, 6, 2 << 20, 4, 0x8C79};
  constexpr int kUnsupportedRequest = 0x6C;
  if (has_fault("refuse") || request != 2 || bytes != 12 || query[0] != 3 || query[1] >= kAttributes.size()) {
    return kUnsupportedRequest;
  }
  query[2] = kAttributes[query[1]];
  return 0;
}

// Detection must find these, and call none.
void remote_handle64_open() { std::abort(); }
void remote_handle64_invoke() { std::abort(); }
void remote_handle64_close() { std::abort(); }
void rpcmem_alloc() { std::abort(); }
void rpcmem_to_fd() { std::abort(); }
void rpcmem_free() { std::abort(); }
void fastrpc_mmap() { std::abort(); }
void fastrpc_munmap() { std::abort(); }
}

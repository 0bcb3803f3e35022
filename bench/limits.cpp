// Measures what no engine can beat on this machine: the speed of reading memory and of 8-bit dot products.
#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>
#include <vector>

#include "base/sizes.h"
#include "base/text.h"
#include "kernels/kernels.h"

namespace hexatile::bench {
namespace {

constexpr size_t kReadBytes = kGiB;  // far larger than any cache
constexpr size_t kLineBytes = 64;
constexpr uint64_t kTurns = 20'000'000;
constexpr uint64_t kInstructionsPerTurn = 12;  // independent instructions: enough to hide their latency

struct DotUnit {
  const char* name = "unknown";
  uint32_t products = 0;  // of one instruction
  void (*run)() = [] {};
};

// Assembly, so that the compiler can neither fold the loops nor add to them. The operands' values do not
// matter.
#if defined(__x86_64__)
#define HEXATILE_TURNS(body)                                                                         \
  for (uint64_t turn = 0; turn < kTurns; ++turn)                                                     \
  asm volatile(".irp n,0,1,2,3,4,5,6,7,8,9,10,11\n" body "\n.endr" ::                                \
                   : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", \
                     "xmm10", "xmm11", "xmm12")

DotUnit best_dot_unit() {
  if (__builtin_cpu_supports("avx512vnni")) {
    return {"AVX-512 VNNI", 64, [] { HEXATILE_TURNS("vpdpbusd %%zmm14, %%zmm15, %%zmm\\n"); }};
  }
  if (__builtin_cpu_supports("avx2")) {
    // 16-bit sums, as 4-bit weights allow. Widening each product would halve this.
    return {"AVX2", 32, [] {
              HEXATILE_TURNS("vpmaddubsw %%ymm14, %%ymm15, %%ymm12\nvpaddw %%ymm12, %%ymm\\n, %%ymm\\n");
            }};
  }
  return {};
}
#elif defined(__aarch64__)
#define HEXATILE_TURNS(instruction)                                                                     \
  for (uint64_t turn = 0; turn < kTurns; ++turn)                                                        \
  asm volatile(".arch armv8.2-a+dotprod+i8mm\n.irp n,16,17,18,19,20,21,22,23,24,25,26,27\n" instruction \
               " v\\n\\().4s, v0.16b, v1.16b\n.endr" ::                                                 \
                   : "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27")

DotUnit best_dot_unit() {
  const std::string_view kernels = kernels::cpu_kernel_sets().front()->name;
  if (kernels == "i8mm") return {"i8mm", 32, [] { HEXATILE_TURNS("smmla"); }};
  if (kernels == "dotprod") return {"Arm dot product", 16, [] { HEXATILE_TURNS("sdot"); }};
  return {};
}
#else
DotUnit best_dot_unit() { return {}; }
#endif

// The shortest of a few tries: anything else on the machine only adds time.
template <class Work>
double best_seconds(uint32_t threads, Work work) {
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (int attempt = 0; attempt < 3; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    {
      std::vector<std::jthread> workers(threads);
      for (uint32_t index = 0; index < threads; ++index) workers[index] = std::jthread(work, index);
    }
    best = std::min<std::chrono::duration<double>>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count();
}

// One load brings in a whole line.
void read_lines(const volatile char* data, size_t bytes, size_t streams) {
  const size_t each = bytes / streams;
  for (size_t offset = 0; offset < each; offset += kLineBytes) {
    for (size_t stream = 0; stream < streams; ++stream) static_cast<void>(+data[stream * each + offset]);
  }
}

double read_bytes_per_second(uint32_t threads) {
  void* memory = mmap(nullptr, kReadBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return 0;
  madvise(memory, kReadBytes, MADV_HUGEPAGE);
  std::memset(memory, 1, kReadBytes);
  const size_t share = kReadBytes / threads;
  double best = 0;
  // Several streams keep more prefetches in flight.
  for (const size_t streams : {1, 2, 4, 8}) {
    const auto work = [&](uint32_t index) {
      read_lines(static_cast<char*>(memory) + index * share, share, streams);
    };
    best = std::max(best, kReadBytes / best_seconds(threads, work));
  }
  munmap(memory, kReadBytes);
  return best;
}

void report(uint32_t threads) {
  const DotUnit unit = best_dot_unit();
  const double operations = 2.0 * unit.products * kInstructionsPerTurn * kTurns * threads;
  fmt::print(R"({{"bytes_per_second": {:.0f}, "operations_per_second": {:.0f}, "unit": "{}"}})"
             "\n",
             read_bytes_per_second(threads),
             operations / best_seconds(threads, [&](uint32_t) { unit.run(); }), unit.name);
}

}  // namespace
}  // namespace hexatile::bench

// NOLINTNEXTLINE(bugprone-exception-escape): an exception ends the measurement, as it should
int main(int argc, char** argv) {
  const uint32_t threads = argc == 2 ? hexatile::parse_count(argv[1]).value_or(0) : 0;
  if (threads == 0 || threads > 1024) {
    fmt::print(stderr, "usage: measure-limits THREADS\n");
    return 2;
  }
  hexatile::bench::report(threads);
  return 0;
}

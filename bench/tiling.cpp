// The time to tile weights, over that of a plain copy of the same bytes, on one thread.

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>

#include "huge_buffer.h"
#include "tiles/tiles.h"

namespace hexatile {
namespace {

constexpr uint32_t kInputs = 4096;
constexpr uint32_t kMatrixPanels = 32;
constexpr size_t kBytes = size_t{128} * kMiB;  // more than a cache holds
constexpr size_t kRuns = 5;

struct Comparison {
  double ratio;
  double gigabytes_per_second;  // of tiling
};

template <class Work>
double seconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The median of interleaved runs. A `fresh` destination has yet to be given its pages, as when a model loads.
Comparison compare(Type type, const std::byte* from, std::byte* to, bool fresh) {
  const size_t panel = tiles::panel_bytes(type, kInputs);
  const size_t matrix = kMatrixPanels * panel;
  const size_t bytes = round_down(kBytes, matrix);
  const auto timed = [&](size_t step, auto move) {
    if (fresh) madvise(to, kBytes, MADV_DONTNEED);
    return seconds([&] {
      for (size_t at = 0; at < bytes; at += step) move(at);
    });
  };
  std::array<Comparison, kRuns> runs{};
  for (Comparison& run : runs) {
    const double copy = timed(matrix, [&](size_t at) { std::memcpy(to + at, from + at, matrix); });
    const double tile = timed(panel, [&](size_t at) {
      tiles::pack_panel(type, from + at, row_bytes(type, kInputs), tiles::kPanelRows, kInputs, to + at);
    });
    run = {tile / copy, static_cast<double>(bytes) / tile * 1e-9};
  }
  std::ranges::sort(runs, {}, &Comparison::ratio);
  return runs[kRuns / 2];
}

}  // namespace
}  // namespace hexatile

int main(int count, char** arguments) try {
  using namespace hexatile;
  const HugeBuffer from(kBytes);
  const HugeBuffer to(kBytes);
  fmt::print("{:8}{:>22}{:>22}\n", "format", "to resident memory", "to fresh memory");
  for (size_t index = 0; index < kTypes.size(); ++index) {
    const auto type = static_cast<Type>(index);
    const auto named = [&](const char* name) { return std::strcmp(name, info(type).name) == 0; };
    if (!tiles::can_tile(type, kInputs) ||
        (count > 1 && std::none_of(arguments + 1, arguments + count, named)))
      continue;
    fmt::print("{:8}", info(type).name);
    for (const bool fresh : {false, true}) {
      const Comparison result = compare(type, from.data(), to.data(), fresh);
      fmt::print("{:10.2f}x {:5.1f} GB/s", result.ratio, result.gigabytes_per_second);
    }
    fmt::print("\n");
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}

// The time to tile weights into fresh memory, as when a model loads, over that of a plain copy.

#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>

#include "huge_buffer.h"
#include "runtime/system_memory.h"
#include "runtime/tensor_store.h"
#include "tiles/tiles.h"

namespace hexatile {
namespace {

constexpr uint32_t kInputs = 4096;
constexpr uint32_t kRows = 4096;
constexpr size_t kBytes = size_t{256} * kMiB;  // more than a cache holds
constexpr size_t kRuns = 9;

using Runs = std::array<double, kRuns>;

double median(Runs runs) {
  std::ranges::sort(runs);
  return runs[kRuns / 2];
}

void compare(Type type, const std::byte* from) {
  runtime::TensorStore store(std::move(*runtime::allocate_pages(kBytes)));
  std::byte* to = store.buffer().data();
  const size_t panel = tiles::panel_bytes(type, kInputs);
  const size_t matrix = kRows / tiles::kPanelRows * panel;
  const size_t bytes = round_down(kBytes, matrix);
  const runtime::Matrices weights{0, type, kInputs, kRows, static_cast<uint32_t>(bytes / matrix)};
  store.tile(weights, false);
  const auto seconds = [&](size_t step, auto move) {
    madvise(to, kBytes, MADV_DONTNEED);
    const auto start = std::chrono::steady_clock::now();
    for (size_t at = 0; at < bytes; at += step) move(at);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  Runs loader{};
  Runs alone{};
  Runs copy{};
  for (size_t run = 0; run < kRuns; ++run) {
    copy[run] = seconds(matrix, [&](size_t at) { std::memcpy(to + at, from + at, matrix); });
    loader[run] =
        seconds(matrix, [&](size_t at) { store.write(at, {from + at, matrix}, &weights); }) / copy[run];
    alone[run] = seconds(panel,
                         [&](size_t at) {
                           tiles::pack_panel(type, from + at, row_bytes(type, kInputs), tiles::kPanelRows,
                                             kInputs, to + at);
                         }) /
                 copy[run];
  }
  fmt::print("{:8}{:11.2f}x{:11.2f}x{:12.1f}\n", info(type).name, median(loader), median(alone),
             static_cast<double>(bytes) / median(copy) * 1e-9);
}

}  // namespace
}  // namespace hexatile

int main(int count, char** arguments) try {
  using namespace hexatile;
  const HugeBuffer from(kBytes);
  fmt::print("{:8}{:>12}{:>12}{:>12}\n", "format", "loader", "one thread", "copy, GB/s");
  for (size_t index = 0; index < kTypes.size(); ++index) {
    const auto type = static_cast<Type>(index);
    const auto named = [&](const char* name) { return std::strcmp(name, info(type).name) == 0; };
    if (tiles::can_tile(type, kInputs) &&
        (count == 1 || std::any_of(arguments + 1, arguments + count, named)))
      compare(type, from.data());
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}

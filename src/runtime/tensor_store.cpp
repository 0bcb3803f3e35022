#include "runtime/tensor_store.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <future>
#include <thread>
#include <vector>

#include "base/sizes.h"
#include "runtime/stats.h"
#include "tiles/tiles.h"

namespace hexatile::runtime {
namespace {

constexpr size_t kChunkBytes = 2 * kMiB;
constexpr size_t kMaxWriters = 4;

size_t panel_bytes(const Matrices& matrices) { return tiles::panel_bytes(matrices.type, matrices.inputs); }

void pack(const Matrices& matrices, const std::byte* rows, std::byte* panel) {
  tiles::pack_panel(matrices.type, rows, row_bytes(matrices.type, matrices.inputs), tiles::kPanelRows,
                    matrices.inputs, panel);
  stats::add("tiles.packed_bytes", panel_bytes(matrices));
}

}  // namespace

std::map<size_t, Matrices>::const_iterator TensorStore::first_ending_after(size_t offset) const {
  auto next = tiled_.upper_bound(offset);
  return next != tiled_.begin() && std::prev(next)->second.end() > offset ? std::prev(next) : next;
}

template <class Visit>
void TensorStore::for_each_segment(size_t offset, size_t size, Visit&& visit) const {
  for (const size_t end = offset + size; offset < end;) {
    const auto next = first_ending_after(offset);
    const Matrices* owner = nullptr;
    size_t panel = 0;
    size_t segment_end = next == tiled_.end() ? end : next->first;
    if (segment_end <= offset) {
      const Matrices& matrices = next->second;
      const size_t matrix = offset - (offset - matrices.offset) % matrices.matrix_bytes();
      panel = matrix + round_down(offset - matrix, panel_bytes(matrices));
      segment_end = std::min(panel + panel_bytes(matrices), matrix + matrices.matrix_bytes());
      if (segment_end - panel == panel_bytes(matrices)) owner = &matrices;
    }
    segment_end = std::min(segment_end, end);
    visit(offset, segment_end - offset, owner, panel);
    offset = segment_end;
  }
}

void TensorStore::read(size_t offset, std::span<std::byte> out) const {
  std::vector<std::byte> rows;
  for_each_segment(offset, out.size(), [&](size_t at, size_t size, const Matrices* matrices, size_t panel) {
    if (matrices == nullptr) {
      buffer_->before_host_access(at, size);
      std::memcpy(&out[at - offset], buffer_->data() + at, size);
      return;
    }
    rows.resize(panel_bytes(*matrices));
    buffer_->before_host_access(panel, rows.size());
    tiles::unpack_panel(matrices->type, buffer_->data() + panel, matrices->inputs, rows.data());
    std::memcpy(&out[at - offset], &rows[at - panel], size);
  });
}

bool TensorStore::write_segments(size_t offset, std::span<const std::byte> bytes, bool check) {
  bool is_finite = true;
  std::vector<std::byte> rows;
  for_each_segment(offset, bytes.size(), [&](size_t at, size_t size, const Matrices* matrices, size_t panel) {
    const std::byte* source = &bytes[at - offset];
    if (matrices == nullptr) {
      std::memcpy(buffer_->data() + at, source, size);
      return;
    }
    if (size != panel_bytes(*matrices) || reinterpret_cast<uintptr_t>(source) % alignof(float) != 0) {
      rows.resize(panel_bytes(*matrices));
      tiles::unpack_panel(matrices->type, buffer_->data() + panel, matrices->inputs, rows.data());
      std::memcpy(&rows[at - panel], source, size);
      source = rows.data();
    }
    pack(*matrices, source, buffer_->data() + panel);
    // The panel is still in the cache, and its scales are contiguous.
    if (check && at + size == panel + panel_bytes(*matrices))
      is_finite &= tiles::is_finite_panel(matrices->type, buffer_->data() + panel, matrices->inputs);
  });
  return is_finite;
}

bool TensorStore::write(size_t offset, std::span<const std::byte> bytes, const Matrices* weights) {
  if (bytes.empty()) return true;
  // The range that is written as a unit with a byte: its panel if it is tiled, else the byte alone.
  const auto unit_of = [&](size_t byte) {
    std::pair<size_t, size_t> unit = {byte, byte + 1};
    for_each_segment(byte, 1, [&](size_t, size_t, const Matrices* matrices, size_t panel) {
      if (matrices != nullptr) unit = {panel, panel + panel_bytes(*matrices)};
    });
    return unit;
  };
  const size_t first = unit_of(offset).first;
  const size_t touched = unit_of(offset + bytes.size() - 1).second - first;
  buffer_->before_host_access(first, touched);

  // Loading is bound by page faults and copying, both of which scale with threads. Threads take chunks as
  // they become free, since a new thread may be slow to start. Each chunk begins in a different huge page,
  // because two threads that fault on the same page both clear it.
  const size_t end = offset + bytes.size();
  const size_t base = round_down(offset, kChunkBytes);
  const size_t chunks = ceil_div(end - base, kChunkBytes);
  const auto start_of = [&](size_t chunk) {
    if (chunk == 0) return offset;
    return chunk == chunks ? end : std::min(end, unit_of(base + chunk * kChunkBytes - 1).second);
  };
  std::atomic<size_t> next = 0;
  std::atomic<bool> is_finite = true;
  const auto write_chunks = [&] {
    for (size_t chunk = next++; chunk < chunks; chunk = next++) {
      const size_t begin = start_of(chunk);
      if (!write_segments(begin, bytes.subspan(begin - offset, start_of(chunk + 1) - begin),
                          weights != nullptr))
        is_finite = false;
    }
  };
  static const size_t max_writers = std::min<size_t>(kMaxWriters, std::thread::hardware_concurrency());
  std::vector<std::future<void>> others;
  for (size_t writer = 1; writer < std::min(bytes.size() / kChunkBytes, max_writers); ++writer)
    others.push_back(std::async(std::launch::async | std::launch::deferred, write_chunks));
  write_chunks();
  for (std::future<void>& other : others) other.get();
  if (weights != nullptr && end == weights->end()) {
    for_each_segment(
        weights->offset, end - weights->offset, [&](size_t at, size_t size, const Matrices* tiled, size_t) {
          if (tiled == nullptr && !tiles::are_finite_rows(weights->type, buffer_->data() + at, size))
            is_finite = false;
        });
  }
  buffer_->after_host_write(first, touched);
  return is_finite;
}

void TensorStore::fill(size_t offset, size_t size, std::byte value) {
  std::vector<std::byte> bytes;
  for_each_segment(offset, size, [&](size_t at, size_t segment, const Matrices* matrices, size_t) {
    if (matrices != nullptr) {
      bytes.assign(segment, value);
      write(at, bytes);
      return;
    }
    buffer_->before_host_access(at, segment);
    std::memset(buffer_->data() + at, static_cast<int>(value), segment);
    buffer_->after_host_write(at, segment);
  });
}

void TensorStore::convert(const Matrices& matrices, bool to_tiles) {
  const size_t size = matrices.end() - matrices.offset;
  buffer_->before_host_access(matrices.offset, size);
  std::vector<std::byte> copy(panel_bytes(matrices));
  for_each_segment(matrices.offset, size, [&](size_t, size_t, const Matrices* owner, size_t offset) {
    if (owner == nullptr) return;
    std::byte* panel = buffer_->data() + offset;
    std::memcpy(copy.data(), panel, copy.size());
    if (to_tiles) {
      pack(matrices, copy.data(), panel);
    } else {
      tiles::unpack_panel(matrices.type, copy.data(), matrices.inputs, panel);
    }
  });
  buffer_->after_host_write(matrices.offset, size);
}

bool TensorStore::tile(const Matrices& matrices, bool keep_contents) {
  if (matrices.rows < tiles::kPanelRows || !tiles::can_tile(matrices.type, matrices.inputs) ||
      matrices.end() > buffer_->size() || needed_as_rows_.contains(matrices.offset)) {
    return false;
  }
  const auto next = first_ending_after(matrices.offset);
  if (next != tiled_.end() && next->first < matrices.end()) return false;
  tiled_[matrices.offset] = matrices;
  if (keep_contents) convert(matrices, true);
  return true;
}

bool TensorStore::untile(size_t offset, size_t size) {
  bool changed = false;
  for (auto next = first_ending_after(offset); next != tiled_.end() && next->first < offset + size;
       changed = true) {
    convert(next->second, false);
    needed_as_rows_.insert(next->first);
    next = tiled_.erase(next);
  }
  return changed;
}

bool TensorStore::is_tiled(const Matrices& matrices) const {
  const auto found = tiled_.find(matrices.offset);
  return found != tiled_.end() && found->second == matrices;
}

}  // namespace hexatile::runtime

#include "device/cache_tracker.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace hexatile::device {
namespace {

constexpr uint32_t kLineBytes = kVectorBytes;
constexpr uint32_t kPageLines = 32;
constexpr uint32_t kPageBytes = kPageLines * kLineBytes;

// How far past a load the hardware may have prefetched.
constexpr uint32_t kPrefetchedBytes = 2 * kLineBytes;

// From this size on, one operation on the whole cache is cheaper than one for each line.
constexpr uint32_t kMinWholeCacheBytes = platform::kCacheBytes;
// From this size on, it is faster to flush on all threads.
constexpr uint32_t kMinParallelBytes = 64 * kKiB;

uintptr_t address_of(const void* data) { return reinterpret_cast<uintptr_t>(data); }

// The lines of a page that [begin, end) touches.
uint32_t lines_within(uintptr_t page, uintptr_t begin, uintptr_t end) {
  if (page < begin / kPageBytes || page > (end - 1) / kPageBytes) return 0;
  const uint32_t first = page == begin / kPageBytes ? begin % kPageBytes / kLineBytes : 0;
  const uint32_t last = page == (end - 1) / kPageBytes ? (end - 1) % kPageBytes / kLineBytes : kPageLines - 1;
  return (UINT32_MAX << first) & (UINT32_MAX >> (kPageLines - 1 - last));
}

void flush_lines(uintptr_t page, uint32_t lines) {
  while (lines != 0) {
    const int first = std::countr_zero(lines);
    const int count = std::countr_one(lines >> first);
    platform::flush(reinterpret_cast<const void*>(page * kPageBytes + first * kLineBytes),
                    count * kLineBytes);
    lines = first + count == kPageLines ? 0 : lines & (UINT32_MAX << (first + count));
  }
}

// Calls body(part, parts), on every thread if there are enough bytes.
template <class Body>
void run_in_parts(WorkQueue& workers, size_t bytes, const Body& body) {
  if (bytes < kMinParallelBytes) return body(0, 1);
  auto task = [&](uint32_t thread) { body(thread, workers.threads()); };
  workers.run([](void* argument, uint32_t thread) { (*static_cast<decltype(task)*>(argument))(thread); },
              &task);
}

}  // namespace

CacheTracker::Page* CacheTracker::page_for(uintptr_t number) {
  for (uint32_t slot = static_cast<uint32_t>(number) * 2654435761U >> 22;; slot = (slot + 1) % kSlots) {
    Page& page = slots_[slot];
    if (page.number == number) return &page;
    if (page.number != 0) continue;
    if (used_count_ == kMaxPages) return nullptr;
    used_[used_count_++] = static_cast<uint16_t>(slot);
    page.number = number;
    return &page;
  }
}

bool CacheTracker::ignores(const void* data, size_t bytes) const {
  return workers_ == nullptr || bytes == 0 || address_of(data) - address_of(vtcm_.data()) < vtcm_.size();
}

void CacheTracker::read(const void* data, size_t bytes) {
  if (ignores(data, bytes)) return;
  const Range range{round_down(address_of(data), kLineBytes),
                    round_up(address_of(data) + bytes, kLineBytes) + kPrefetchedBytes};
  Range* nearest = nullptr;
  uintptr_t least_gap = UINTPTR_MAX;
  for (Range& known : std::span(cached_).first(cached_count_)) {
    const uintptr_t begin = std::max(known.begin, range.begin);
    const uintptr_t gap = begin - std::min({known.end, range.end, begin});
    if (gap >= least_gap) continue;
    nearest = &known;
    least_gap = gap;
    if (gap == 0) break;
  }
  if (nearest == nullptr || (least_gap != 0 && cached_count_ < cached_.size())) {
    cached_[cached_count_++] = range;
  } else {
    *nearest = {std::min(nearest->begin, range.begin), std::max(nearest->end, range.end)};
  }
}

void CacheTracker::wrote(const void* data, size_t bytes) {
  if (ignores(data, bytes)) return;
  read(data, bytes);
  if (overflowed_) return;
  const uintptr_t begin = address_of(data);
  const uintptr_t end = begin + bytes;
  for (uintptr_t number = begin / kPageBytes; number <= (end - 1) / kPageBytes; ++number) {
    Page* page = page_for(number);
    if (page == nullptr) {
      overflowed_ = true;
      return;
    }
    page->dirty_lines |= lines_within(number, begin, end);
  }
}

void CacheTracker::before_dma_read(const void* data, size_t bytes) {
  if (!ignores(data, bytes)) flush_dirty_within(address_of(data), address_of(data) + bytes);
}

void CacheTracker::before_dma_write(const void* data, size_t bytes) {
  if (ignores(data, bytes)) return;
  const Range range{round_down(address_of(data), kLineBytes), round_up(address_of(data) + bytes, kLineBytes)};
  for (uint32_t i = 0; i < cached_count_; ++i) {
    Range& known = cached_[i];
    const Range both{std::max(known.begin, range.begin), std::min(known.end, range.end)};
    if (both.begin >= both.end) continue;
    if (both.begin == known.begin) {
      known.begin = both.end;
    } else if (both.end == known.end) {
      known.end = both.begin;
    } else if (cached_count_ < cached_.size()) {
      cached_[cached_count_++] = {both.end, std::exchange(known.end, both.begin)};
    }
    flush_range(reinterpret_cast<const void*>(both.begin), both.end - both.begin);
  }
  const auto left = std::span(cached_).first(cached_count_);
  cached_count_ -=
      std::ranges::remove_if(left, [](const Range& known) { return known.begin == known.end; }).size();
}

// No line is dirty here, so flushing only drops the stale ones.
void CacheTracker::host_wrote(const void* data, size_t bytes) { flush_range(data, bytes); }

void CacheTracker::flush_dirty() {
  if (workers_ == nullptr) return;
  flush_dirty_within(0, UINTPTR_MAX);
  clear();
}

uint64_t CacheTracker::take_flushed_bytes() { return std::exchange(flushed_bytes_, 0); }

void CacheTracker::flush_dirty_within(uintptr_t begin, uintptr_t end) {
  if (overflowed_) return flush_everything();
  uint32_t bytes = 0;
  for (uint32_t i = 0; i < used_count_; ++i) {
    const Page& page = slots_[used_[i]];
    bytes += std::popcount(page.dirty_lines & lines_within(page.number, begin, end)) * kLineBytes;
  }
  if (bytes == 0) return;
  if (bytes >= kMinWholeCacheBytes) return flush_everything();
  run_in_parts(*workers_, bytes, [&](uint32_t part, uint32_t parts) {
    const Interval mine = share_of(used_count_, part, parts);
    for (uint32_t i = mine.begin; i < mine.end; ++i) {
      Page& page = slots_[used_[i]];
      const uint32_t lines = page.dirty_lines & lines_within(page.number, begin, end);
      flush_lines(page.number, lines);
      page.dirty_lines &= ~lines;
    }
  });
  flushed_bytes_ += bytes;
}

void CacheTracker::flush_range(const void* data, size_t bytes) {
  if (workers_ == nullptr || bytes == 0) return;
  if (bytes >= kMinWholeCacheBytes) return flush_everything();
  const uintptr_t begin = round_down(address_of(data), kLineBytes);
  const uintptr_t end = round_up(address_of(data) + bytes, kLineBytes);
  run_in_parts(*workers_, bytes, [&](uint32_t part, uint32_t parts) {
    const Interval mine = share_of(static_cast<uint32_t>(end - begin) / kLineBytes, part, parts);
    platform::flush(reinterpret_cast<const void*>(begin + mine.begin * kLineBytes), mine.size() * kLineBytes);
  });
  flushed_bytes_ += end - begin;
  for (uint32_t i = 0; i < used_count_; ++i) {
    Page& page = slots_[used_[i]];
    page.dirty_lines &= ~lines_within(page.number, begin, end);
  }
}

void CacheTracker::flush_everything() {
  platform::flush_all();
  cached_count_ = 0;
  flushed_bytes_ += platform::kCacheBytes;
  clear();
}

void CacheTracker::clear() {
  for (uint32_t i = 0; i < used_count_; ++i) slots_[used_[i]] = {};
  used_count_ = 0;
  overflowed_ = false;
}

}  // namespace hexatile::device

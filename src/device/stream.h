#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>

#include "device/dma_queue.h"
#include "device/op.h"

namespace hexatile::device {

// Rows of bytes in a shared buffer, none of them dirty in the cache.
struct Block {
  const std::byte* data = nullptr;
  uint32_t row_bytes = 0;
  uint32_t rows = 1;  // 0 to fetch nothing
  uint32_t stride = 0;
  uint32_t staged_stride = 0;  // between its rows in VTCM
  uint32_t padding = 0;        // bytes of VTCM to keep free after it
};

// One thread's blocks of weights and caches, in the order of their use. DMA copies them into a ring in VTCM
// as far ahead as they fit, across commands, so that it stays busy while other ops run.
//
// An op's OpRules::open_stream gives the stream a cursor over this thread's blocks, and its run() must take
// and release exactly those. Its Footprint::stream_bytes covers the blocks that it holds at once, and if that
// is several, one more, since a block never wraps around. Other transfers of this thread wait behind the
// blocks in flight.
class Stream {
 public:
  // For open_stream. `cursor.next(Block&)` returns false after the last block.
  template <class Cursor, class... Arguments>
  void open(Arguments&&... arguments) {
    static_assert(sizeof(Cursor) <= kCursorBytes && alignof(Cursor) <= 8 &&
                  std::is_trivially_destructible_v<Cursor>);
    new (cursor_.data()) Cursor(arguments...);
    next_ = [](std::byte* cursor, Block& block) {
      return std::launder(reinterpret_cast<Cursor*>(cursor))->next(block);
    };
  }
  uint32_t thread() const { return thread_; }

  // Each thread calls it when its op starts, even if it will take no block: a cursor must not open after its
  // command has ended.
  void fill();
  // Waits for the next block, which is 128-byte aligned and stays until it is released. Releases are in the
  // same order.
  std::byte* take();
  void release();

  // For ops that deal their work to the threads in turn: the thread that gets the next part, as the cursor
  // sees it and as run() does. Carrying it from command to command keeps the threads' loads even.
  uint32_t fetching_turn = 0;
  uint32_t running_turn = 0;

  // For the executor. Starts on the commands from `first` on.
  void start(Context& context, uint32_t thread, std::byte* ring, uint32_t bytes, uint32_t first);

 private:
  static constexpr uint32_t kCursorBytes = 512;
  static constexpr uint32_t kMaxBlocks = 32;

  bool open_next_command();
  // Where in the ring there is room for this many bytes, or wire::kAbsent.
  uint32_t find_room(uint32_t bytes) const;

  struct Entry {
    uint32_t offset = 0;
    DmaQueue::Ticket ticket = 0;
  };

  Context* context_ = nullptr;
  uint32_t thread_ = 0;
  std::byte* ring_ = nullptr;
  uint32_t ring_bytes_ = 0;
  uint32_t free_offset_ = 0;
  uint32_t pushed_ = 0;
  uint32_t taken_ = 0;
  uint32_t released_ = 0;
  std::array<Entry, kMaxBlocks> entries_{};

  uint32_t next_command_ = 0;
  bool (*next_)(std::byte* cursor, Block& block) = nullptr;
  bool is_running_ = false;
  bool has_pending_ = false;
  Block pending_;
  alignas(8) std::array<std::byte, kCursorBytes> cursor_{};
  Operands operands_{};
};

}  // namespace hexatile::device

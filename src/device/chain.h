#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "device/context.h"
#include "kernels/hmx/kernels.h"

// Runs a command's steps on one tile at a time: some tokens, and in an epilogue some columns. The tile of
// each value that is neither in VTCM nor the same for all tokens lies in a frame of the thread's scratchpad,
// and DMA moves it from and to DRAM.
namespace hexatile::device {

struct Tile {
  Interval tokens;
  Interval columns;                              // of the values that are cut
  const kernels::TokenIndex* indices = nullptr;  // for an expert, where each of the tile's tokens lies
};

// [size, tokens] as [size, 1, tokens].
View by_tokens(const View& matrix);

class Chain {
 public:
  static constexpr uint32_t kNone = 0xFF;

  // Values of `width` floats are cut into runs of `columns`. A width of 0 cuts nothing.
  explicit Chain(uint32_t tokens, uint32_t width = 0, uint32_t columns = 0)
      : tokens_(tokens), width_(width), columns_(columns) {}

  // What the command itself reads and writes, before or after the steps. Each returns the value's number.
  uint32_t add_input(const View& view);
  // An output that only the steps read takes no room in a frame: see ChainFrame::lend().
  uint32_t add_output(const View& view);
  void add_steps(std::span<const Step> steps);

  // False unless all that was added is safe to run.
  bool is_valid() const { return is_valid_; }
  uint64_t frame_bytes(uint32_t tokens) const {
    return uint64_t{tokens} * token_bytes_ + count_ * kVectorBytes;
  }
  // A token's part of a frame if no value lay in VTCM. Tiles are sized by it, so that placing a value never
  // needs more room.
  uint32_t unplaced_token_bytes() const { return unplaced_token_bytes_; }
  // What DMA moves for each token, and in how many rows for each tile.
  uint64_t dram_bytes() const;
  uint32_t dram_values() const;
  size_t step_count() const { return steps_.size(); }

  // On thread 0, before any tile is loaded.
  void prepare_cache(CacheTracker& cache) const;

 private:
  friend class ChainFrame;
  enum class Place : uint8_t { kDirect, kLent, kFused, kLoaded, kStored };

  struct Value {
    View view;
    const View* cells;   // for a value that SetRows stores
    uint32_t row_bytes;  // of one token in a tile of the most columns
    uint32_t offset;     // for each token of a frame
    Place place;
    bool is_cut;
  };

  uint32_t add(const View& view, bool is_output, const View* cells = nullptr);
  bool is_cut(const View& view) const {
    return width_ != 0 && uint64_t{view.shape[0]} * view.shape[1] == width_;
  }
  bool can_cut(const Step& step) const;
  std::span<const Value> values() const { return {values_.data(), count_}; }

  uint32_t tokens_;
  uint32_t width_;
  uint32_t columns_;
  uint32_t token_bytes_ = 0;
  uint32_t unplaced_token_bytes_ = 0;
  uint32_t count_ = 0;
  bool is_valid_ = true;
  std::array<Value, 16> values_;
  std::span<const Step> steps_;
  std::array<std::array<uint8_t, wire::kSlots>, wire::kMaxChainSteps> slots_;  // the value in each
};

// One thread's tile of a chain. Each tile goes through load(), wait(), run_steps() and store().
class ChainFrame {
 public:
  struct Rows {
    std::byte* data;
    uint32_t stride;
  };

  // `memory` has Chain::frame_bytes(max_tokens).
  ChainFrame(Context& context, Worker& worker, std::byte* memory, uint32_t max_tokens)
      : context_(context),
        worker_(worker),
        memory_(memory),
        max_tokens_(max_tokens),
        ticket_(worker.dma.push({.rows = 0})) {}

  // Gives the rows of an output that only the steps read.
  void lend(Rows rows) { lent_ = rows; }
  void load(const Chain& chain, const Tile& tile);
  // Until this tile is loaded, and the last is stored.
  void wait() { worker_.dma.wait(ticket_); }
  void run_steps() const;
  void store();

  const Tile& tile() const { return tile_; }
  bool is_staged(uint32_t value) const { return chain_->values_[value].place != Chain::Place::kDirect; }
  // The tile's part of a value. Where an expert's is not staged, that is all the rows, to be indexed.
  Rows rows(uint32_t value) const;

 private:
  uint32_t column_bytes(const Chain::Value& value, uint32_t columns) const;
  void transfer(uint32_t value, bool stores);

  Context& context_;
  Worker& worker_;
  std::byte* memory_;
  uint32_t max_tokens_;
  DmaQueue::Ticket ticket_;
  const Chain* chain_ = nullptr;
  Rows lent_{};
  Tile tile_;
};

// Takes one thread's tokens through two frames, so that DMA and the steps overlap.
class ChainPipeline {
 public:
  // `memory` has twice Chain::frame_bytes(tile_tokens), rounded up to whole vectors.
  ChainPipeline(Context& context, Worker& worker, const Chain& chain, std::byte* memory, uint32_t tile_tokens)
      : chain_(chain),
        tile_tokens_(tile_tokens),
        frames_{{{context, worker, memory, tile_tokens},
                 {context, worker, memory + bytes(chain, tile_tokens) / 2, tile_tokens}}} {}

  static uint64_t bytes(const Chain& chain, uint32_t tile_tokens) {
    return 2 * round_up(chain.frame_bytes(tile_tokens), kVectorBytes);
  }

  // Starts loading the first tiles. `indices`, if given, are those of the tokens from 0 on.
  void start(Interval tokens, const kernels::TokenIndex* indices = nullptr) {
    first_ = tokens.begin;
    next_frame_ = 0;
    unloaded_ = tokens;
    indices_ = indices;
    for (ChainFrame& frame : frames_) load(frame);
  }

  // Takes the next tile through its steps, and calls use(ChainFrame). If none is left, it waits until all are
  // stored, and is false.
  template <class Use>
  bool step(Use use) {
    if (first_ >= unloaded_.end) {
      for (ChainFrame& frame : frames_) frame.wait();
      return false;
    }
    ChainFrame& frame = frames_[next_frame_];
    frame.wait();
    frame.run_steps();
    frame.store();
    use(frame);
    load(frame);
    first_ += tile_tokens_;
    next_frame_ ^= 1;
    return true;
  }

 private:
  void load(ChainFrame& frame) {
    if (unloaded_.size() == 0) return;
    const Interval tokens{unloaded_.begin, std::min(unloaded_.begin + tile_tokens_, unloaded_.end)};
    frame.load(chain_, {tokens, {}, indices_ != nullptr ? indices_ + tokens.begin : nullptr});
    unloaded_.begin = tokens.end;
  }

  const Chain& chain_;
  uint32_t tile_tokens_;
  std::array<ChainFrame, 2> frames_;
  uint32_t first_ = 0;  // token of the next tile
  uint32_t next_frame_ = 0;
  Interval unloaded_;
  const kernels::TokenIndex* indices_ = nullptr;
};

// The most tokens, a multiple of `unit`, for tiles that are long enough to hide their overheads.
uint32_t tile_tokens_for(const Chain& chain, uint32_t unit, const Target& target);

}  // namespace hexatile::device

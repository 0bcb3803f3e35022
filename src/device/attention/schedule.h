#pragma once

#include <array>
#include <cstdint>

#include "device/attention/matrix.h"

// The order of work on HMX, which every thread derives for itself.
//
// A chunk takes some rounds, and in each round every thread has one tile of rows. Step s is the s-th round of
// the whole op. In its phase s a thread
//   waits for HMX's job s - 2;
//   adds up the products of step s - 4, runs the softmax of step s - 2, and prepares step s;
//   packs a share of the keys and values of later steps.
// The last thread to end phase s starts job s: the values of step s - 2, then the keys of step s, for all
// threads. So HMX works on one job while HVX works for the next, and waits for its stores only once in each.
// That wait is the only barrier, and two buffers are enough for scores, products and values.
namespace hexatile::device::attention {

inline constexpr uint32_t kRingSlots = 3;

inline uint32_t count_rounds(const MatrixTiling& tiling, uint32_t threads) {
  return ceil_div(tiling.heads / tiling.stack * tiling.row_tiles, threads);
}

struct Pass {
  uint32_t sequence, row_tile, head;      // its first
  uint32_t skipped_heads;                 // that are fetched before that
  std::array<const std::byte*, 2> cells;  // where fetching starts in the values and in the keys
  uint32_t end_of_cells;
};

// Some groups of cells, in one pass.
struct Chunk {
  const Pass* pass = nullptr;  // null before the first chunk and after the last
  uint32_t first = 0;          // group
  uint32_t visible = 0;        // to any token
  uint32_t masked = 0;
  bool opens_pass = false;
  bool closes_pass = false;
};

// One thread's phases.
class Schedule {
 public:
  struct Step {
    uint32_t chunk;  // counts from 1
    uint32_t round;
  };
  // Groups of a chunk to pack, a bit for each.
  struct Share {
    uint32_t chunk = 0;
    uint32_t groups = 0;
  };

  Schedule(const Problem& problem, const MatrixTiling& tiling, const MaskMap& map, uint32_t thread,
           uint32_t threads);

  Schedule(const Schedule&) = delete;
  Schedule& operator=(const Schedule&) = delete;

  // Begins the next phase, which at first is 0.
  void advance();
  uint32_t phase() const { return phase_; }
  // Whether this phase has a step, or one of this many before it had.
  bool had_step(uint32_t phases) const { return (steps_ & ((2U << phases) - 1)) != 0; }
  Step step() const { return step_; }
  Step after(Step step) const {
    return step.round + 1 < rounds_ ? Step{step.chunk, step.round + 1} : Step{step.chunk + 1, 0};
  }
  // The chunks from two before this step's to the one after it are known.
  const Chunk& chunk(uint32_t index) const { return chunks_[index % chunks_.size()]; }
  Share keys() const { return keys_; }
  Share values() const { return values_[(phase_ - 2) % values_.size()]; }

  // A group of cells as DMA fetches it.
  Block block(bool of_keys, const Chunk& chunk, uint32_t group) const;

 private:
  void find_next_chunk(uint32_t index);

  const Pass* open_pass(const Pass* last);

  std::array<const View*, 2> caches_;  // as in Pass::cells
  std::array<uint32_t, 2> fetched_bytes_;
  MaskMap map_;
  MatrixTiling tiling_;
  uint32_t sequences_, row_tiles_, kv_heads_;
  uint32_t thread_, threads_, rounds_;
  uint32_t round_groups_;                   // packed in each round, by all threads
  uint32_t own_keys_ = 0, own_values_ = 0;  // the next chunk's groups that this thread has yet to pack
  uint32_t every_thread_ = 0;               // every `threads`th bit
  uint32_t phase_ = UINT32_MAX;
  uint32_t steps_ = 0;
  Step step_;
  uint32_t next_group_ = MaskMap::kNoGroup;  // in the latest pass
  uint32_t pass_count_ = 0;
  std::array<Pass, 4> passes_;
  std::array<Chunk, 4> chunks_;
  Share keys_;
  std::array<Share, 4> values_;
};

// The blocks that one thread packs, in order.
class CellCursor {
 public:
  CellCursor(const Problem& problem, const MatrixTiling& tiling, const MaskMap& map, uint32_t thread,
             uint32_t threads)
      : schedule_(problem, tiling, map, thread, threads) {}

  bool next(Block& block);

 private:
  Schedule schedule_;
  Schedule::Share keys_left_, values_left_;
};

}  // namespace hexatile::device::attention

#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>

#include "runtime/buffer.h"
#include "wire/program.h"

namespace hexatile::runtime {

// A stack of matrices, back to back in a buffer.
struct Matrices {
  size_t offset = 0;
  Type type = Type::kF32;
  uint32_t inputs = 0;
  uint32_t rows = 0;
  uint32_t count = 1;

  // The tensor must be contiguous.
  static Matrices of(const wire::Tensor& tensor) {
    return {tensor.offset, tensor.type, tensor.shape[0], tensor.shape[1], tensor.shape[2] * tensor.shape[3]};
  }

  size_t matrix_bytes() const { return size_t{rows} * row_bytes(type, inputs); }
  size_t end() const { return offset + count * matrix_bytes(); }
  bool operator==(const Matrices&) const = default;
};

// A buffer in which some matrices are stored as tiles, while read() and write() still see ggml's rows.
// Its owner serialises calls.
class TensorStore {
 public:
  explicit TensorStore(std::unique_ptr<Buffer> buffer) : buffer_(std::move(buffer)) {}

  Buffer& buffer() const { return *buffer_; }

  void read(size_t offset, std::span<std::byte> out) const;
  // Given the `weights` that the range is part of, it also checks that they are finite, and returns false if
  // not. A panel is checked when its last byte is written, and untiled rows when the last byte of all is.
  bool write(size_t offset, std::span<const std::byte> bytes, const Matrices* weights = nullptr);
  void fill(size_t offset, size_t size, std::byte value);

  // From now on, keeps these matrices as tiles if they have a tiled layout and were never needed as rows.
  // Without `keep_contents` their bytes are left meaningless, for a caller about to write them all.
  // This and the next return whether the layout changed.
  bool tile(const Matrices& matrices, bool keep_contents);
  // Converts every matrix that overlaps this range back to rows, permanently.
  bool untile(size_t offset, size_t size);

  bool is_tiled(const Matrices& matrices) const;

  // The names of weights that are not finite, by offset. No graph may use a store that has any.
  std::map<size_t, std::string> invalid_weights;

 private:
  // Calls visit(offset, size, matrices, panel offset) for each segment of a range, in order. A segment is
  // either plain bytes, with null matrices, or part or all of one tiled panel.
  template <class Visit>
  void for_each_segment(size_t offset, size_t size, Visit&& visit) const;
  bool write_segments(size_t offset, std::span<const std::byte> bytes, bool check);
  void convert(const Matrices& matrices, bool to_tiles);
  std::map<size_t, Matrices>::const_iterator first_ending_after(size_t offset) const;

  std::unique_ptr<Buffer> buffer_;
  std::map<size_t, Matrices> tiled_;  // by offset; disjoint
  std::set<size_t> needed_as_rows_;   // offsets
};

}  // namespace hexatile::runtime

// check-sets [NAME...]: checks that cpu_kernel_sets() offers just these sets, and that each multiplies every
// format correctly. It needs no library, so that it also builds for other processors and runs in QEMU.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "kernels/kernels.h"
#include "kernels/matmul.h"
#include "tiles/formats.h"

namespace hexatile::kernels {
namespace {

using Random = std::minstd_rand;
using tiles::kPanelRows;

// Three rows in four have all their codes at an extreme, where 16-bit sums come closest to overflowing.
template <class Format>
void fill_block(std::byte* block, uint32_t row, Random& random) {
  if constexpr (tiles::Quantised<Format>) {
    constexpr const tiles::Layout& kLayout = Format::kLayout;
    std::generate_n(block, info(kLayout.type).block_bytes,
                    [&] { return static_cast<std::byte>(random() >> 8); });
    for (uint32_t half = 0; half < kLayout.halves.count; ++half) {
      tiles::write(block + kLayout.halves.at + 2 * half,
                   static_cast<uint16_t>(0x2C00U | (random() & 0x83FFU)));
    }
    if (kLayout.has_exponent) block[0] = static_cast<std::byte>(126 + random() % 3);
    if (row % 4 == 0) return;
    for (const tiles::BitField& field : {kLayout.low, kLayout.high}) {
      std::memset(block + field.at, std::array{0xFF, 0x00, 0x80}[row % 4 - 1],
                  kLayout.block_inputs() * field.width / 8);
    }
  } else {
    tiles::write(block, Format::encode(static_cast<float>(random() % 2001) / 1000 - 1));
  }
}

// Values that 8-bit blocks hold exactly, so that only FP32 rounding remains. Tokens 0 and 1 are extremes.
std::vector<float> make_token(uint32_t token, uint32_t inputs, Random& random) {
  std::vector<float> values(inputs);
  for (uint32_t i = 0; i < inputs; ++i) {
    const uint32_t block = i / tiles::kTileInputs;
    const bool extreme = token < 2 || i % tiles::kTileInputs == (block * 7 + token) % tiles::kTileInputs;
    const int level = extreme ? (token % 2 == 0 ? 127 : -127) : static_cast<int>(random() % 255) - 127;
    values[i] = std::ldexp(static_cast<float>(level), -static_cast<int>((block + token) % 3));
  }
  return values;
}

class Case {
 public:
  static constexpr uint32_t kTokens = 11;

  template <class Format>
  explicit Case(Format /*format*/) : type_(tiles::type_of<Format>()) {
    const uint32_t block_inputs = info(type_).block_values;
    inputs_ = tiles::kSliceInputs + round_up(67U, block_inputs);
    Random random(inputs_);
    std::vector<std::byte> rows(tiles::panel_bytes(type_, inputs_));
    weights_.resize(size_t{kPanelRows} * inputs_);
    for (uint32_t at = 0; at < weights_.size(); at += block_inputs) {
      fill_block<Format>(&rows[row_bytes(type_, at)], at / inputs_, random);
    }
    tiles::decode_row(type_, rows.data(), kPanelRows * inputs_, weights_.data());
    panel_.resize(rows.size());
    tiles::pack_panel(type_, rows.data(), row_bytes(type_, inputs_), kPanelRows, inputs_, panel_.data());
    for (uint32_t token = 0; token < kTokens; ++token) tokens_.push_back(make_token(token, inputs_, random));
  }

  // Multiplies the tokens from `first` on, in one piece or cut after `cut` inputs.
  bool passes(const Kernels& set, uint32_t first, uint32_t count, uint32_t cut) const {
    struct alignas(kVectorBytes) Room {
      std::byte prepared[kTokens][prepared_bytes(Type::kF32, 2 * tiles::kSliceInputs)];
      float sums[kTokens][kPanelRows];
    } room;
    const MatmulKernel& kernel = (*set.matmul)[type_];
    for (uint32_t token = 0; token < kTokens; ++token) {
      if (token < count) kernel.prepare(tokens_[first + token].data(), inputs_, room.prepared[token]);
      std::ranges::fill(room.sums[token], kStart);
    }
    for (const Interval piece : {Interval{0, cut}, Interval{cut, inputs_}}) {
      if (piece.size() == 0) continue;
      kernel.multiply({&panel_[tiles::panel_bytes(type_, piece.begin)], piece.begin, piece.size(), inputs_,
                       room.prepared[0], sizeof(room.prepared[0]), count, room.sums[0]});
    }
    for (uint32_t token = 0; token < kTokens; ++token) {
      for (uint32_t row = 0; row < kPanelRows; ++row) {
        const float sum = room.sums[token][row];
        if (token < count ? is_close(sum, first + token, row) : sum == kStart) continue;
        std::printf("%s, %s: token %u of %u is wrong in row %u\n", set.name, info(type_).name, token, count,
                    row);
        return false;
      }
    }
    return true;
  }

 private:
  static constexpr float kStart = 3;

  bool is_close(float sum, uint32_t token, uint32_t row) const {
    double expected = kStart;
    double magnitudes = 0;
    float largest_weight = 0;
    for (uint32_t i = 0; i < inputs_; ++i) {
      expected += double{weights_[row * inputs_ + i]} * tokens_[token][i];
      magnitudes += std::abs(tokens_[token][i]);
      // Terms cancel where a weight is near zero, so the size of the first row's terms counts too.
      largest_weight =
          std::max({largest_weight, std::abs(weights_[row * inputs_ + i]), std::abs(weights_[i])});
    }
    return std::abs(sum - expected) <= 0x1p-20 * magnitudes * largest_weight;
  }

  Type type_;
  uint32_t inputs_ = 0;
  std::vector<float> weights_;
  std::vector<std::byte> panel_;
  std::vector<std::vector<float>> tokens_;
};

bool passes_on_every_set(const Case& test) {
  return std::ranges::all_of(cpu_kernel_sets(), [&](const Kernels* set) {
    // Between them, the counts reach the direct path and every shape of the expanded one.
    return std::ranges::all_of(std::array{1U, 2U, 3U, 5U, 7U, 8U, 10U},
                               [&](uint32_t count) { return test.passes(*set, 0, count, 0); }) &&
           test.passes(*set, 2, 1, tiles::kSliceInputs) && test.passes(*set, 2, 9, tiles::kSliceInputs);
  });
}

template <class... Formats>
int count_failures(tiles::FormatList<Formats...> /*list*/) {
  return (... + (passes_on_every_set(Case(Formats{})) ? 0 : 1));
}

}  // namespace
}  // namespace hexatile::kernels

int main(int count, char** arguments) {
  using namespace hexatile;
  std::vector<std::string> offered;
  for (const kernels::Kernels* set : kernels::cpu_kernel_sets()) {
    offered.emplace_back(set->name);
    std::printf("offered: %s\n", set->name);
  }
  if (count > 1 && offered != std::vector<std::string>(arguments + 1, arguments + count)) {
    std::puts("these are not the expected sets");
    return 1;
  }
  return kernels::count_failures(tiles::AllFormats{});
}

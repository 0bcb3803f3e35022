// The inner loop of the softmax: half_weights() and the first sums of its results, scheduled by hand.
#include <utility>

#include "kernels/hmx/attention.h"

namespace hexatile::kernels::hvx {
namespace {

// An iteration starts on one pair of rows in each of four tiles, a vector every four packets, and finishes
// them during the next two iterations. A multiply, shift or permute comes at least two packets after the
// vectors that it reads, so nothing stalls.
class WeightsLoop {
 public:
  WeightsLoop(std::byte* scores, uint32_t quarter_bytes, Vector floors, std::byte* sums)
      : sums_(sums - kVectorBytes),
        all_floors_(hf_from_int(floors)),
        all_floor_steps_(Q6_Vh_vasl_VhR(floors, 8)) {
    unrolled<kTilesAtOnce>([&](uint32_t i) { next_[i] = scores + i * quarter_bytes; });
    restart();
  }

  void restart() {
    word_ = Q6_V_vzero();
    control_ = lanes_;
    floor_ = Q6_V_vdelta_VV(all_floors_, control_);
  }
  void skip(uint32_t bytes) {
    unrolled<kTilesAtOnce>([&](uint32_t i) { next_[i] += bytes; });
  }

  // Runs the steps of the vectors that started from Youngest to Oldest iterations ago.
  template <uint32_t Youngest, uint32_t Oldest>
  [[gnu::always_inline]] void iterate() {
    [&]<uint32_t... Packet>(std::integer_sequence<uint32_t, Packet...>) __attribute__((always_inline)) {
      (issue<Packet, Youngest, Oldest>(), ...);
    }(std::make_integer_sequence<uint32_t, kPackets>{});
  }

 private:
  static constexpr uint32_t kPackets = 4 * kTilesAtOnce;

  struct Lanes {
    Vector score, steps, minus_f, term, weight;
  };

  template <uint32_t Packet, uint32_t Youngest, uint32_t Oldest>
  [[gnu::always_inline]] void issue() {
    // Whether the step is due that comes this many packets after an iteration's start.
    constexpr auto due = [](uint32_t time) {
      return time % kPackets == Packet && time / kPackets >= Youngest && time / kPackets <= Oldest;
    };
    // Which vector's turn it is for the step that comes this many packets after its load, and whether that is
    // due.
    constexpr auto index = [](uint32_t time) { return (Packet - time) / 4 % kTilesAtOnce; };
    constexpr auto turn = [=](uint32_t time) { return due(time + 4 * index(time)); };
    const auto at = [&](uint32_t time) -> Lanes& { return vectors_[index(time)]; };
    // clang-format off
    if constexpr (turn(0))  at(0).score = raw::load(std::exchange(next_[index(0)], next_[index(0)] + kVectorBytes));
    if constexpr (turn(1))  at(1).score = max_hf(at(1).score, floor_);
    if constexpr (turn(2))  at(2).score = Q6_Vh_vadd_VhVh(at(2).score, splat_half(8 << 10));
    if constexpr (turn(4))  at(4).score = int_from_hf(at(4).score);
    if constexpr (turn(6))  at(6).steps = Q6_Vh_vsub_VhVh(at(6).score, floor_steps_);
    if constexpr (turn(8))  at(8).minus_f = Q6_Vh_vdmpy_VubRb(at(8).steps, 0x00800080);
    if constexpr (turn(10)) at(10).term = Q6_Vh_vasr_VhR(at(10).minus_f, 9);
    if constexpr (turn(11)) at(11).term = Q6_Vh_vsub_VhVh(splat_half(256), at(11).term);
    if constexpr (turn(13)) at(13).term = Q6_Vh_vmpy_VhVh_s1_rnd_sat(at(13).term, at(13).minus_f);
    if constexpr (turn(14)) at(14).term = Q6_Vh_vadd_VhVh(at(14).term, splat_half(320));
    if constexpr (turn(16)) at(16).term = Q6_Vh_vmpy_VhVh_s1_rnd_sat(at(16).term, at(16).minus_f);
    if constexpr (turn(19)) at(19).weight = Q6_Vh_vaslacc_VhVhR(at(19).term, at(19).steps, 2);
    if constexpr (turn(19)) raw::store(next_[index(19)] - (Youngest == 0 ? 2 : 1) * kVectorBytes, at(19).weight);
    if constexpr (due(25))  sum_ = qf16_add(vectors_[0].weight, vectors_[1].weight);
    if constexpr (due(29))  sum_ = qf16_add(sum_, vectors_[2].weight);
    if constexpr (due(33))  sum_ = qf16_add(sum_, vectors_[3].weight);
    if constexpr (due(37))  rounded_sum_ = to_hf(sum_);
    if constexpr (due(41))  raw::store(std::exchange(sums_, sums_ + kVectorBytes), rounded_sum_);
    if constexpr (due(1))   word_ = Q6_Vb_vadd_VbVb(word_, Q6_Vb_vsplat_R(4));
    if constexpr (due(3))   floor_steps_ = Q6_V_vdelta_VV(all_floor_steps_, control_);
    if constexpr (due(5))   control_ = Q6_V_vxor_VV(lanes_, word_);
    if constexpr (due(15))  floor_ = Q6_V_vdelta_VV(all_floors_, control_);
    // clang-format on
    if constexpr (Packet + 1 < kPackets) end_packet();
  }

  void end_packet() {
#ifdef __hexagon__
    asm volatile("" : "+r"(next_[0]), "+r"(next_[1]), "+r"(next_[2]), "+r"(next_[3]), "+r"(sums_));
#endif
  }

  std::byte* next_[kTilesAtOnce];
  std::byte* sums_;
  const Vector all_floors_, all_floor_steps_;
  const Vector lanes_ = word_offsets();
  Vector word_, control_;  // as in WordBroadcast
  Vector floor_, floor_steps_;
  Lanes vectors_[kTilesAtOnce] = {};
  Qf16 sum_ = qf16_add(Q6_V_vzero(), Q6_V_vzero());
  Vector rounded_sum_;
};

}  // namespace

void attention_weights(std::byte* scores, uint32_t quarter, uint32_t pairs, Vector floors, std::byte* sums) {
  WeightsLoop loop(scores, quarter * kHalfTileBytes, floors, sums);
  loop.iterate<0, 0>();
  for (uint32_t count = pairs - 1;; count = pairs) {
    repeat(count, [&] { loop.iterate<0, 2>(); });
    if (--quarter == 0) break;
    loop.skip((kTilePairs - pairs) * kVectorBytes);
    loop.restart();
  }
  loop.iterate<1, 2>();
  loop.iterate<2, 2>();
}

}  // namespace hexatile::kernels::hvx

#include "attention/attention_case.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <stdexcept>

#include "base/half.h"
#include "tiles/tiles.h"

namespace hexatile::testing {
namespace {

using wire::Attention;
using Shape = std::array<uint32_t, 4>;

constexpr float kAlibiBase = 0.75F;

// `swapped` puts axis 2 before axis 1 in memory.
device::View place(device::Allocator& memory, Type type, Shape shape, bool swapped = false) {
  const uint32_t row = row_bytes(type, shape[0]);
  const Shape stride = {info(type).block_bytes, swapped ? row * shape[2] : row,
                        swapped ? row : row * shape[1], row * shape[1] * shape[2]};
  return {{memory.take(uint64_t{stride[3]} * shape[3], 32), 0, type, 0, shape, stride}, nullptr};
}

// Calls body(i1, i2, i3, n) for each row, where n counts them.
template <class Body>
void for_rows(const device::View& view, Body body) {
  for (uint32_t n = 0; n < view.rows(); ++n) {
    body(n % view.shape[1], n / view.shape[1] % view.shape[2], n / view.shape[1] / view.shape[2], size_t{n});
  }
}

// Multiplies each run of values by the orthonormal Hadamard matrix, from its definition.
template <class T>
void rotate(std::vector<T>& values, uint32_t run) {
  const std::vector<T> before = values;
  for (size_t i = 0; run != 0 && i < values.size(); ++i) {
    double sum = 0;
    for (size_t k = 0; k < run; ++k)
      sum += (std::popcount(i & k) % 2 == 0 ? 1 : -1) * before[i - i % run + k];
    values[i] = static_cast<T>(sum / std::sqrt(run));
  }
}

}  // namespace

AttentionCase::AttentionCase(runtime::Engine& engine, Spec spec)
    : spec_(std::move(spec)), state_(spec_.seed) {
  const Spec& s = spec_;
  device::Allocator memory;
  device::View& out = operands_.views[Attention::kOut];
  device::View& query = operands_.views[Attention::kQuery];
  device::View& keys = operands_.views[Attention::kKeys];
  device::View& values = operands_.views[Attention::kValues];
  device::View& mask = operands_.views[Attention::kMask];
  device::View& sinks = operands_.views[Attention::kSinks];
  out = place(memory, s.out_type, {s.value_size, s.heads, s.tokens, s.sequences});
  memory.take(0);
  query = place(memory, Type::kF32, {s.key_size, s.tokens, s.heads, s.sequences}, true);
  if (s.sinks) sinks = place(memory, Type::kF32, {s.heads, 1, 1, 1});
  if (s.mask_heads != 0) mask = place(memory, Type::kF16, {s.cells, s.tokens, s.mask_heads, s.sequences});
  keys = place(memory, s.key_type, {s.key_size, s.cells, s.kv_heads, s.sequences}, !s.heads_apart);
  values = place(memory, s.value_type, {s.value_size, s.cells, s.kv_heads, s.sequences}, !s.heads_apart);
  operands_.params = wire::Params::of(
      Attention{.scale = 1 / std::sqrt(static_cast<float>(s.key_size)),
                .soft_cap = s.soft_cap,
                .alibi = s.alibi ? Attention::Alibi{s.heads, kAlibiBase, 1} : Attention::Alibi{},
                .query_rotation = s.query_rotation,
                .out_rotation = s.out_rotation});

  auto buffer = engine.allocate(memory.used());
  if (!buffer.ok()) throw std::runtime_error(buffer.status().message());
  buffer_ = std::move(*buffer);
  buffer_->before_host_access(0, memory.used());
  std::memset(buffer_->data(), 0xFF, memory.used());
  for (device::View& view : operands_.views) view.data = view ? buffer_->data() + view.offset : nullptr;

  for_rows(query, [&](uint32_t token, uint32_t head, uint32_t sequence, size_t) {
    for (uint32_t i = 0; i < s.key_size; ++i) {
      queries_.push_back(s.query ? s.query(random(), token, i) : 4 * random());
      query.row<float>(token, head, sequence)[i] = queries_.back();
    }
  });
  rotate(queries_, s.query_rotation);
  for (uint32_t head = 0; head < sinks.shape[0]; ++head) {
    sinks.row<float>(0)[head] = sinks_.emplace_back(3 + 3 * random());
  }
  for_rows(mask, [&](uint32_t token, uint32_t head, uint32_t sequence, size_t) {
    auto* row = mask.row<uint16_t>(token, head, sequence);
    for (uint32_t cell = 0; cell < s.cells; ++cell) row[cell] = float_to_half(mask_at(token, cell, head));
  });
  keys_ = fill_cache(keys, s.key);
  values_ = fill_cache(values, s.value);
  buffer_->after_host_write(0, memory.used());
}

float AttentionCase::random() {
  state_ = state_ * 1664525 + 1013904223;
  return static_cast<float>(state_ >> 8) * 0x1p-23F - 1;
}

float AttentionCase::mask_at(uint32_t token, uint32_t cell, uint32_t head) const {
  if (spec_.mask_heads == 0) return 0;
  if (spec_.mask) return spec_.mask(token, cell, head % spec_.mask_heads);
  const int64_t age = int64_t{spec_.used} - spec_.tokens + token - cell;
  if (age < 0 || (spec_.window != 0 && age >= spec_.window)) return -INFINITY;
  return spec_.alibi ? static_cast<float>(-age) : 0;
}

bool AttentionCase::is_seen(uint32_t cell) const {
  for (uint32_t n = spec_.tokens * std::max(spec_.mask_heads, 1U); n-- > 0;) {
    if (mask_at(n % spec_.tokens, cell, n / spec_.tokens) > -INFINITY) return true;
  }
  return false;
}

std::vector<float> AttentionCase::fill_cache(const device::View& view, const Spec::Filter& filter) {
  const uint32_t size = view.shape[0];
  std::vector<float> stored(size_t{view.rows()} * size);
  for_rows(view, [&](uint32_t cell, uint32_t head, uint32_t sequence, size_t n) {
    std::byte* row = view.row(cell, head, sequence);
    if (!is_seen(cell)) {
      constexpr std::array<uint16_t, 5> kJunk = {0x7E00, 0x7C00, 0xFC00, 0xFFFF, 0x5555};
      std::fill_n(reinterpret_cast<uint16_t*>(row), view.bytes_per_row() / 2, kJunk[cell % kJunk.size()]);
      return;
    }
    float* floats = &stored[n * size];
    for (uint32_t i = 0; i < size; ++i) floats[i] = filter ? filter(random(), cell, i) : random();
    tiles::encode_row(view.type, floats, size, row);
    tiles::decode_row(view.type, row, size, floats);
  });
  return stored;
}

uint64_t AttentionCase::needed_cache_bytes() const {
  uint64_t cells = 0;
  for (uint32_t cell = 0; cell < spec_.cells; ++cell) cells += is_seen(cell) ? 1 : 0;
  return cells * spec_.kv_heads * spec_.sequences *
         (row_bytes(spec_.key_type, spec_.key_size) + row_bytes(spec_.value_type, spec_.value_size));
}

Result<runtime::Plan> AttentionCase::plan(const device::Target& target) const {
  runtime::PlanBuilder builder(target);
  builder.add_buffer(buffer_.get());
  const wire::Outcome outcome = builder.add(wire::Op::kAttention, operands_, "attention");
  if (!outcome.ok()) return Status::error("{}", outcome.reason.data());
  return std::move(builder).finish();
}

std::vector<float> AttentionCase::output() const {
  const device::View& out = operands_[Attention::kOut];
  buffer_->before_host_access(out.offset, out.extent());
  std::vector<float> values(size_t{out.shape[0]} * out.rows());
  tiles::decode_row(out.type, out.data, values.size(), values.data());
  return values;
}

std::vector<double> AttentionCase::weights(uint32_t sequence, uint32_t token, uint32_t head) const {
  const Spec& s = spec_;
  const float* query = &queries_[((size_t{sequence} * s.heads + head) * s.tokens + token) * s.key_size];
  const float* key =
      &keys_[(size_t{sequence} * s.kv_heads + head / (s.heads / s.kv_heads)) * s.cells * s.key_size];
  const double slope = s.alibi ? std::pow(kAlibiBase, head + 1) : 1;
  std::vector<double> scores(s.cells, -INFINITY);
  for (uint32_t cell = 0; cell < s.cells; ++cell, key += s.key_size) {
    const float mask = mask_at(token, cell, head);
    if (mask == -INFINITY) continue;
    double score = 0;
    for (uint32_t i = 0; i < s.key_size; ++i) score += double{query[i]} * key[i];
    score /= std::sqrt(s.key_size);
    if (s.soft_cap != 0) score = s.soft_cap * std::tanh(score / s.soft_cap);
    scores[cell] = score + slope * half_to_float(float_to_half(mask));
  }
  scores.push_back(s.sinks ? sinks_[head] : -INFINITY);
  const double maximum = *std::max_element(scores.begin(), scores.end());
  double sum = 0;
  for (double& score : scores) sum += score = score == -INFINITY ? 0 : std::exp(score - maximum);
  for (double& score : scores) score = sum == 0 ? 0 : score / sum;
  return scores;
}

double AttentionCase::error(const std::vector<float>& output, uint32_t step) const {
  const Spec& s = spec_;
  if (!std::all_of(output.begin(), output.end(), [](float value) { return std::isfinite(value); }))
    return INFINITY;
  double worst = 0;
  for_rows(operands_[Attention::kOut], [&](uint32_t head, uint32_t token, uint32_t sequence, size_t n) {
    if (token % step != 0 && token != s.tokens - 1) return;
    const std::vector<double> weight = weights(sequence, token, head);
    const float* value =
        &values_[(size_t{sequence} * s.kv_heads + head / (s.heads / s.kv_heads)) * s.cells * s.value_size];
    std::vector<double> expected(s.value_size);
    double magnitude = 1e-7;  // for a row that sees only its sink: qfloat has no exact zero
    for (uint32_t cell = 0; cell < s.cells; ++cell, value += s.value_size) {
      for (uint32_t i = 0; i < s.value_size && weight[cell] != 0; ++i) {
        expected[i] += weight[cell] * value[i];
        magnitude += weight[cell] * std::abs(value[i]) / s.value_size;
      }
    }
    rotate(expected, s.out_rotation);
    for (uint32_t i = 0; i < s.value_size; ++i) {
      const double rounding = s.out_type == Type::kBF16 ? 0x1p-8 * std::abs(expected[i]) : 0;
      worst = std::max(worst, (std::abs(output[n * s.value_size + i] - expected[i]) - rounding) / magnitude);
    }
  });
  return worst;
}

}  // namespace hexatile::testing

#include "npu/network.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <stdexcept>
#include <utility>

#include "base/half.h"
#include "tiles/tiles.h"

namespace hexatile::test {
namespace {

using device::View;
using wire::Params;

constexpr Type kWeightType = Type::kQ4_0;
constexpr uint32_t kHeadSize = NetworkShape::kHeadSize;

std::vector<float> noise(size_t count, uint32_t seed, float scale) {
  std::mt19937 random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = scale * (static_cast<float>(random() % 2001) / 1000 - 1);
  return values;
}

template <class T>
void write(runtime::Buffer& buffer, uint32_t offset, const std::vector<T>& values) {
  buffer.before_host_access(offset, values.size() * sizeof(T));
  std::memcpy(buffer.data() + offset, values.data(), values.size() * sizeof(T));
  buffer.after_host_write(offset, values.size() * sizeof(T));
}

// Hands out dense tensors from one buffer.
struct Arena {
  uint16_t buffer = 0;
  uint32_t used = 0;

  View take(Type type, uint32_t width, uint32_t rows = 1) {
    const uint32_t stride = row_bytes(type, width);
    const uint32_t offset = std::exchange(used, used + round_up(stride * rows, kVectorBytes));
    return {{offset,
             buffer,
             type,
             0,
             {width, rows, 1, 1},
             {info(type).block_bytes, stride, stride * rows, stride * rows}},
            nullptr};
  }
};

// [size * heads, n] as [size, heads, n].
View by_head(View view) {
  view.shape = {kHeadSize, view.shape[0] / kHeadSize, view.shape[1], 1};
  view.stride = {view.stride[0], row_bytes(view.type, kHeadSize), view.stride[1], view.stride[2]};
  return view;
}

// And as [size, n, heads].
View head_major(const View& rows) {
  View view = by_head(rows);
  std::swap(view.shape[1], view.shape[2]);
  std::swap(view.stride[1], view.stride[2]);
  return view;
}

uint32_t cache_bytes(const NetworkShape& shape) {
  return round_up(shape.cells * row_bytes(shape.cache, shape.kv_heads * kHeadSize), kVectorBytes);
}

struct Activations {
  Activations(const NetworkShape& shape, uint32_t tokens, uint16_t buffer = 0) : arena{buffer} {
    const auto rows = [&](uint32_t width) { return arena.take(Type::kF32, width, tokens); };
    stream = rows(shape.width);
    positions = arena.take(Type::kI32, tokens);
    cells = arena.take(Type::kI64, tokens);
    mask = arena.take(Type::kF16, shape.cells, tokens);
    normed = rows(shape.width);
    // As in ggml's allocator, the feed-forward block reuses the attention block's memory.
    Arena reused = arena;
    query = rows(shape.width);
    key = rows(shape.kv_heads * kHeadSize);
    value = rows(shape.kv_heads * kHeadSize);
    hidden = reused.take(Type::kF32, shape.hidden, tokens);
    arena.used = std::max(arena.used, reused.used);
    logits = rows(shape.vocabulary);
  }

  Arena arena;
  View stream, positions, cells, mask, normed, query, key, value, hidden, logits;
};

}  // namespace

class Network::Planner {
 public:
  Planner(Network& network, uint32_t tokens)
      : network_(network),
        shape_(network.shape_),
        builder_(network.engine_.target({})),
        state_{builder_.add_buffer(network.state_.get(), true)},
        x_(shape_, tokens, builder_.add_buffer(network.compute_.get())) {}

  runtime::Plan build() && {
    for (uint32_t layer = 0; layer < shape_.layers; ++layer) {
      Arena weights{builder_.add_buffer(network_.weights_[layer].get(), true)};
      attend(weights);
      if (shape_.recurrent && layer + 1 == shape_.layers) remember();
      normalise();
      const View gate = matrix(weights, shape_.width, shape_.hidden);
      multiply({x_.hidden}, {gate, matrix(weights, shape_.width, shape_.hidden)}, x_.normed);
      multiply({x_.stream}, {matrix(weights, shape_.hidden, shape_.width)}, x_.hidden, x_.stream);
    }
    Arena output{builder_.add_buffer(network_.weights_.back().get(), true)};
    normalise();
    multiply({x_.logits}, {matrix(output, shape_.width, shape_.vocabulary)}, x_.normed);
    return std::move(builder_).finish();
  }

 private:
  static View matrix(Arena& weights, uint32_t inputs, uint32_t rows) {
    View view = weights.take(kWeightType, inputs, rows);
    view.flags = wire::kTiled;
    return view;
  }

  void add(wire::Op op, const device::Operands& operands) {
    const char* name = device::rules_of(op).name;
    const wire::Outcome outcome = builder_.add(op, operands, name);
    if (!outcome.ok()) throw std::runtime_error(fmt::format("{}: {}", name, outcome.reason.data()));
  }

  void normalise() {
    add(wire::Op::kNorm, {{x_.normed, x_.stream}, Params::of(wire::Norm{wire::Norm::Kind::kRms, 1e-5F})});
  }

  void multiply(const std::vector<View>& outputs, const std::vector<View>& matrices, const View& input,
                const View& residual = {}) {
    device::Operands operands{};
    if (outputs.size() < matrices.size()) operands.epilogue.glu.activation = wire::Activation::kSilu;
    std::ranges::copy(outputs, &operands.views[wire::Matmul::kOut]);
    std::ranges::copy(matrices, &operands.views[wire::Matmul::kWeights]);
    operands.views[wire::Matmul::kInput] = input;
    operands.views[wire::Matmul::kResidual] = residual;
    add(wire::Op::kMatmul, operands);
  }

  void attend(Arena& weights) {
    const uint32_t kv_width = shape_.kv_heads * kHeadSize;
    const View keys = state_.take(shape_.cache, kv_width, shape_.cells);
    const View values = state_.take(shape_.cache, kv_width, shape_.cells);
    normalise();
    multiply({x_.query, x_.key, x_.value},
             {matrix(weights, shape_.width, shape_.width), matrix(weights, shape_.width, kv_width),
              matrix(weights, shape_.width, kv_width)},
             x_.normed);
    const auto rope = Params::of(wire::Rope{.layout = wire::Rope::Layout::kHalves,
                                            .rotated = kHeadSize,
                                            .frequency_ratio = 0.75F,
                                            .frequency_scale = 1,
                                            .magnitude = 1});
    add(wire::Op::kRope, {{by_head(x_.query), by_head(x_.query), x_.positions}, rope});
    const auto rotate = [&](const View& rows) { add(wire::Op::kHadamard, {{by_head(rows), by_head(rows)}}); };
    if (shape_.rotated) {
      add(wire::Op::kRope, {{by_head(x_.key), by_head(x_.key), x_.positions}, rope});
      for (const View& rows : {x_.query, x_.key, x_.value}) rotate(rows);
      add(wire::Op::kSetRows, {{keys, x_.key, x_.cells}});
    } else {
      add(wire::Op::kRope, {{keys, by_head(x_.key), x_.positions, View{}, x_.cells}, rope});
    }
    add(wire::Op::kSetRows, {{values, x_.value, x_.cells}});
    add(wire::Op::kAttention,
        {{by_head(x_.normed), head_major(x_.query), head_major(keys), head_major(values), x_.mask},
         Params::of(wire::Attention{.scale = 0.125F})});
    if (shape_.rotated) rotate(x_.normed);
    multiply({x_.stream}, {matrix(weights, shape_.width, shape_.width)}, x_.normed, x_.stream);
  }

  // stream += state; state = the first token's stream.
  void remember() {
    const View state = state_.take(Type::kF32, shape_.width);
    View first = x_.stream;
    first.shape[1] = 1;
    add(wire::Op::kBinary,
        {{x_.stream, x_.stream, state}, Params::of(wire::Binary{wire::Binary::Kind::kAdd})});
    add(wire::Op::kCopy, {{state, first}});
  }

  Network& network_;
  const NetworkShape& shape_;
  runtime::PlanBuilder builder_;
  Arena state_;
  Activations x_;
};

Network::Network(runtime::Engine& engine, const NetworkShape& shape) : engine_(engine), shape_(shape) {
  const uint32_t width = shape.width;
  const uint32_t kv_width = shape.kv_heads * kHeadSize;
  for (uint32_t layer = 0; layer < shape.layers; ++layer) {
    weights_.push_back(weights({{width, width},
                                {width, kv_width},
                                {width, kv_width},
                                {width, width},
                                {width, shape.hidden},
                                {width, shape.hidden},
                                {shape.hidden, width}}));
  }
  weights_.push_back(weights({{width, shape.vocabulary}}));
  state_ = allocate(shape.layers * 2 * cache_bytes(shape) + width * sizeof(float));
  compute_ = allocate(Activations(shape, shape.max_tokens).arena.used);
  reset();
}

std::unique_ptr<runtime::Buffer> Network::allocate(size_t bytes) {
  auto buffer = engine_.allocate(bytes);
  if (!buffer.ok()) throw std::runtime_error(buffer.status().message());
  return std::move(*buffer);
}

std::unique_ptr<runtime::Buffer> Network::weights(
    const std::vector<std::pair<uint32_t, uint32_t>>& inputs_and_rows) {
  size_t bytes = 0;
  for (const auto& [inputs, rows] : inputs_and_rows) bytes += size_t{rows} * row_bytes(kWeightType, inputs);
  std::unique_ptr<runtime::Buffer> buffer = allocate(bytes);
  if (shape_.zero_weights) return buffer;
  uint32_t offset = 0;
  for (const auto& [inputs, rows] : inputs_and_rows) {
    std::vector<std::byte> plain(tiles::panel_bytes(kWeightType, inputs));
    std::vector<std::byte> panel(plain.size());
    for (uint32_t row = 0; row < rows; row += tiles::kPanelRows, offset += panel.size()) {
      const auto values = noise(tiles::kPanelRows * inputs, offset + weights_.size(),
                                1.5F / std::sqrt(static_cast<float>(inputs)));
      tiles::encode_row(kWeightType, values.data(), values.size(), plain.data());
      tiles::pack_panel(kWeightType, plain.data(), row_bytes(kWeightType, inputs), tiles::kPanelRows, inputs,
                        panel.data());
      write(*buffer, offset, panel);
    }
  }
  return buffer;
}

void Network::reset() {
  write(*state_, 0, std::vector<std::byte>(state_->size()));
  position_ = 0;
}

void Network::fill_cache(uint32_t tokens) {
  const uint32_t count = tokens * shape_.kv_heads * kHeadSize;
  std::vector<std::byte> rows(row_bytes(shape_.cache, count));
  for (uint32_t cache = 0; cache < 2 * shape_.layers; ++cache) {
    tiles::encode_row(shape_.cache, noise(count, cache, 1).data(), count, rows.data());
    write(*state_, cache * cache_bytes(shape_), rows);
  }
  position_ = tokens;
}

const runtime::Plan& Network::plan(uint32_t tokens) {
  if (!plans_.contains(tokens)) plans_[tokens] = Planner(*this, tokens).build();
  return plans_[tokens];
}

void Network::feed(uint32_t tokens) {
  const Activations x(shape_, tokens);
  std::vector<int32_t> positions(tokens);
  std::iota(positions.begin(), positions.end(), position_);
  std::vector<uint16_t> mask(size_t{tokens} * shape_.cells);
  for (uint32_t i = 0; i < mask.size(); ++i) {
    mask[i] = float_to_half(i % shape_.cells <= position_ + i / shape_.cells ? 0 : -INFINITY);
  }
  write(*compute_, x.stream.offset, noise(size_t{tokens} * shape_.width, ~position_, 1));
  write(*compute_, x.positions.offset, positions);
  write(*compute_, x.cells.offset, std::vector<int64_t>(positions.begin(), positions.end()));
  write(*compute_, x.mask.offset, mask);
  position_ += tokens;
}

Result<std::vector<float>> Network::step(uint32_t tokens) {
  feed(tokens);
  if (Status ran = engine_.run(plan(tokens), {}); !ran.ok()) return ran;
  const View logits = Activations(shape_, tokens).logits;
  std::vector<float> values(size_t{tokens} * shape_.vocabulary);
  compute_->before_host_access(logits.offset, logits.extent());
  std::memcpy(values.data(), compute_->data() + logits.offset, logits.extent());
  return values;
}

}  // namespace hexatile::test

#include "runtime/npu/test_graph.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "device/executor.h"
#include "device/matmul/operands.h"

namespace hexatile::runtime::npu {
namespace {

using View = TestGraph::View;

enum BufferIndex : uint16_t { kWeights, kWorking };

uint32_t value_count(const View& view) { return view.shape[0] * view.rows(); }

std::vector<std::byte> encoded(const View& view, const TestGraph::Pattern& pattern, uint32_t round,
                               TestGraph::Encoder encode) {
  std::minstd_rand random(view.offset + 2 * round + view.buffer + 1);
  random.discard(2);  // the first few are small for a small seed
  std::vector<float> values(value_count(view));
  for (uint32_t i = 0; i < values.size(); ++i) {
    const float noise = static_cast<float>(random() % 2049) / 1024 - 1;
    values[i] = pattern ? pattern(i, noise) : noise;
  }
  std::vector<std::byte> bytes(view.extent());
  if (view.type == Type::kI32) {
    std::ranges::transform(values, reinterpret_cast<int32_t*>(bytes.data()),
                           [](float value) { return static_cast<int32_t>(value); });
  } else {
    encode(view.type, values.data(), value_count(view), bytes.data());
  }
  return bytes;
}

void use_one_slice(wire::Command& command, device::Operands operands, const device::Target& target) {
  if (command.op != wire::Op::kMatmul || command.kernel == wire::Kernel::kVector) return;
  const device::ProjectionShape shape = device::MatmulOperands(operands).shape();
  auto tiling = command.tuning.as<device::MatmulTiling>();
  tiling.hmx.inputs = round_up(shape.inputs, tiles::kSliceInputs);
  operands.kernel = command.kernel;
  operands.tuning = wire::Tuning::of(tiling);
  if (device::validate(command.op, operands, target).ok()) command.tuning = operands.tuning;
}

}  // namespace

View TestGraph::place(uint16_t buffer, Type type, Shape shape) {
  std::ranges::replace(shape, 0U, 1U);
  View view = plain_matrix(buffer, buffer_bytes_[buffer], type, shape[0], shape[1]);
  view.flags = buffer == kWeights ? wire::kTiled : 0;
  view.shape = shape;
  view.stride[3] = view.stride[2] * shape[2];
  buffer_bytes_[buffer] += round_up(view.extent(), kVectorBytes);
  return view;
}

View TestGraph::temporary(Type type, Shape shape) { return place(kWorking, type, shape); }

View TestGraph::input(Type type, Shape shape, Pattern pattern) {
  return inputs_.emplace_back(temporary(type, shape), std::move(pattern)).first;
}

View TestGraph::output(Type type, Shape shape, float tolerance) {
  return outputs_.emplace_back(temporary(type, shape), tolerance).first;
}

View TestGraph::weights(Type type, Shape shape, Encoder encode, const Pattern& pattern) {
  const View view = place(kWeights, type, shape);
  if (encode == nullptr) return view;
  const std::vector<std::byte> rows = encoded(view, pattern, 0, encode);
  std::vector<std::byte>& tiled = weights_.emplace_back(view, rows).second;
  for (uint32_t matrix = 0; matrix < rows.size(); matrix += view.stride[2]) {
    for (uint32_t row = 0; row < device::tiled_rows(view); row += tiles::kPanelRows) {
      const uint32_t at = matrix + row * view.stride[1];
      tiles::pack_panel(type, &rows[at], view.stride[1], tiles::kPanelRows, view.shape[0], &tiled[at]);
    }
  }
  return view;
}

Result<TestGraph::Instance> TestGraph::instantiate(Engine& engine) const {
  Instance instance;
  instance.graph_ = this;
  instance.engine_ = &engine;
  PlanBuilder builder(engine.target({}));
  for (const BufferIndex index : {kWeights, kWorking}) {
    auto buffer = engine.allocate(std::max(buffer_bytes_[index], kVectorBytes));
    if (!buffer.ok()) return buffer.status();
    instance.buffers_[index] = std::move(*buffer);
    builder.add_buffer(instance.buffers_[index].get(), index == kWeights);
  }
  for (const auto& [op, operands] : commands_) {
    const std::string label = fmt::format("the {}", device::rules_of(op).name);
    if (const wire::Outcome outcome = builder.add(op, operands, label); !outcome.ok())
      return Status::error("{} cannot be planned: {}", label, outcome.reason.data());
  }
  instance.plan_ = std::move(builder).finish();
  for (size_t i = 0; keeps_inputs_whole_ && i < commands_.size(); ++i)
    use_one_slice(instance.plan_.commands[i], commands_[i].second, instance.plan_.target);
  for (const auto& [view, bytes] : weights_) instance.write(view, bytes);
  return instance;
}

void TestGraph::Instance::write(const View& view, const std::vector<std::byte>& bytes) {
  Buffer& buffer = *buffers_[view.buffer];
  buffer.before_host_access(view.offset, bytes.size());
  std::memcpy(buffer.data() + view.offset, bytes.data(), bytes.size());
  buffer.after_host_write(view.offset, bytes.size());
}

void TestGraph::Instance::write_inputs(uint32_t round) {
  for (const auto& [view, pattern] : graph_->inputs_)
    write(view, encoded(view, pattern, round, tiles::encode_row));
}

std::vector<float> TestGraph::Instance::read(const View& view) {
  Buffer& buffer = *buffers_[view.buffer];
  buffer.before_host_access(view.offset, view.extent());
  const std::byte* bytes = buffer.data() + view.offset;
  std::vector<float> values(value_count(view));
  if (view.type == Type::kI32) {
    std::copy_n(reinterpret_cast<const int32_t*>(bytes), values.size(), values.begin());
  } else {
    tiles::decode_row(view.type, bytes, value_count(view), values.data());
  }
  return values;
}

Result<float> TestGraph::compare(Engine& tested, Engine& reference, uint32_t rounds) const {
  Result<Instance> trusted = instantiate(reference);
  if (!trusted.ok()) return trusted.status();
  Result<Instance> tried = instantiate(tested);
  if (!tried.ok()) return tried.status();

  float worst = 0;
  for (uint32_t round = 0; round < rounds; ++round) {
    for (Instance* instance : {&*trusted, &*tried}) {
      instance->write_inputs(round);
      if (Status ran = instance->run({.is_reference = instance == &*trusted}); !ran.ok()) return ran;
    }
    for (const auto& [view, tolerance] : outputs_) {
      const std::vector<float> expected = trusted->read(view);
      const std::vector<float> actual = tried->read(view);
      float largest = 0;
      for (const float value : expected) largest = std::max(largest, std::abs(value));
      for (size_t i = 0; i < expected.size(); ++i) {
        // Written so that NaN fails, and so does an output that is all zeros and proves nothing.
        const float difference = std::abs(actual[i] - expected[i]) / largest;
        if (!(difference <= tolerance))
          return Status::error("it gave {:g} where the CPU gives {:g}", actual[i], expected[i]);
        worst = std::max(worst, difference);
      }
    }
  }
  return worst;
}

}  // namespace hexatile::runtime::npu

#include <algorithm>
#include <bit>
#include <limits>

#include "fuzz/input.h"

namespace hexatile::fuzz {
namespace {

// Close to the old value, small, or at an edge where 32-bit arithmetic wraps.
uint32_t other_number(Random& random, uint32_t old) {
  const uint32_t power = 1U << random.below(32);
  return random.pick({0U, 1U, old + 1, old - 1, old * 2, old / 2, old + 4, old + 32, old + 256,
                      random.up_to(300), power, power - 1, 0 - power});
}

uint32_t other_word(Random& random, uint32_t old) {
  using Limits = std::numeric_limits<float>;
  if (random.one_in(2)) return other_number(random, old);
  return std::bit_cast<uint32_t>(random.pick(
      {-1.F, 1e-30F, 1e10F, Limits::max(), Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()}));
}

// An op relates its operands' sizes, so a size must change wherever it appears for the command to stay valid.
void resize_everywhere(Random& random, uint32_t old, std::span<wire::Tensor> tensors) {
  const uint32_t size = other_number(random, old);
  const bool repeat = random.one_in(4);
  for (wire::Tensor& tensor : tensors) {
    if (std::ranges::count(tensor.shape, old) == 0) continue;
    std::ranges::replace(tensor.shape, old, size);
    make_dense(tensor);
    // With strides of 0, huge shapes fit a small buffer.
    if (repeat) tensor.stride[1] = tensor.stride[2] = tensor.stride[3] = 0;
  }
}

// The commonest gap in an op's rules is an operand that may be smaller than the others imply.
void shrink(Random& random, wire::Tensor& tensor) {
  uint32_t axis = random.below(4);
  while (axis > 0 && tensor.shape[axis] == 1) axis = random.below(axis);
  const uint32_t block = axis == 0 ? info(tensor.type).block_values : 1;
  const uint32_t blocks = tensor.shape[axis] / block;
  tensor.shape[axis] = block * std::max(1U, random.pick({1U, blocks / 2, blocks - 1}));
  make_dense(tensor);
}

void mutate_tensor(Random& random, std::span<wire::Tensor> tensors) {
  wire::Tensor& tensor = tensors[random.below(tensors.size())];
  const wire::Tensor& other = tensors[random.below(tensors.size())];
  const uint32_t axis = random.below(4);
  const uint32_t other_axis = random.below(4);
  switch (random.below(12)) {
    case 0:
      tensor.shape[axis] = other_number(random, tensor.shape[axis]);
      return make_dense(tensor);
    case 1:
      tensor.shape[axis] = other_number(random, tensor.shape[axis]);
      return;
    case 2:
      tensor.stride[axis] = other_number(random, tensor.stride[axis]);
      return;
    case 3:
      tensor.offset = random.up_to(64) * random.pick({2, 4, 128});
      return;
    case 4:
      tensor.type = static_cast<Type>(random.below(kTypes.size()));
      return make_dense(tensor);
    case 5:
      tensor.flags = random.below(4);
      return;
    case 6:
      tensor.buffer = other.buffer, tensor.flags &= other.flags;
      return;
    case 7:
      std::swap(tensor.stride[axis], tensor.stride[other_axis]);
      return;
    case 8:  // a permuted view of a dense array
      std::swap(tensor.shape[axis], tensor.shape[other_axis]);
      make_dense(tensor);
      std::swap(tensor.shape[axis], tensor.shape[other_axis]);
      return std::swap(tensor.stride[axis], tensor.stride[other_axis]);
    default:
      return resize_everywhere(random, tensor.shape[axis], tensors);
  }
}

void mutate_command(Random& random, wire::Command& command, size_t tensors) {
  uint32_t& slot = command.tensors[random.below(wire::kSlots)];
  uint32_t& parameter =
      command.params.words[random.below(random.pick({size_t{4}, command.params.words.size()}))];
  uint32_t& tuning = command.tuning.words[random.below(command.tuning.words.size())];
  switch (random.below(9)) {
    case 0:
      command.op = random.any<wire::Op>();
      return;
    case 1:
      slot = wire::kAbsent;
      return;
    case 2:
      slot = random.below(tensors);
      return;
    case 3:
      tuning = other_number(random, tuning);
      return;
    case 4:
      command.kernel = random.any<wire::Kernel>();
      return;
    case 5:
      command.epilogue.glu.activation = static_cast<wire::Activation>(other_number(random, 1));
      return;
    default:
      parameter = other_word(random, parameter);
      return;
  }
}

void mutate_setup(Random& random, Setup& setup) {
  switch (random.below(8)) {
    case 0:
      setup.target = random.bits();
      return;
    case 1:
      setup.kernel_set = random.bits(), setup.data = random.bits();
      return;
    case 2:
      setup.index_limit = random.pick({0, 1, 4, 5, 70});
      return;
    case 3:
      setup.shortfall = random.pick({0, 0, 0, 1});
      return;
    case 4:
      setup.retune = random.bits(), setup.tweak = 0;
      return;
    default:
      setup.tweak = random.up_to(8), setup.tweak_value = other_number(random, 32);
      return;
  }
}

}  // namespace

void mutate(Random& random, Setup& setup, runtime::Plan& plan) {
  switch (random.below(6)) {
    case 0:
      return mutate_setup(random, setup);
    case 1:
      if (!plan.steps.empty() && random.one_in(2))
        return mutate_command(random, plan.steps[random.below(plan.steps.size())], plan.tensors.size());
      return mutate_command(random, plan.commands[random.below(plan.commands.size())], plan.tensors.size());
    case 2:
    case 3:
      return shrink(random, plan.tensors[random.below(plan.tensors.size())]);
    default:
      return mutate_tensor(random, plan.tensors);
  }
}

}  // namespace hexatile::fuzz

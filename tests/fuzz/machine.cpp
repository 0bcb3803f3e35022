#include "fuzz/machine.h"

#include <sanitizer/asan_interface.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

namespace hexatile::fuzz {
namespace {

constexpr uint32_t kMaxBufferBytes = kMiB;
constexpr uint64_t kMaxValues = 1U << 18;
constexpr uint32_t kArenaBytes = 16 * kMiB;
constexpr std::align_val_t kAlignment{2 * kKiB};

std::byte* allocate(size_t bytes) { return static_cast<std::byte*>(::operator new(bytes, kAlignment)); }

struct Free {
  void operator()(std::byte* data) const { ::operator delete(data, kAlignment); }
};

void open(std::span<std::byte> area) {
  ASAN_UNPOISON_MEMORY_REGION(area.data(), area.size());
  // The same rubbish every time, so that an input always fails in the same way.
  std::memset(area.data(), 0xFD, area.size());
}

void close(std::span<std::byte> area) { ASAN_POISON_MEMORY_REGION(area.data(), area.size()); }

template <class Visit>
void for_each_operand(const wire::Program& program, Visit visit) {
  for (const wire::Command& command : program.commands) {
    program.for_each_tensor(command,
                            [&](const wire::Tensor& tensor, const wire::Command& user, uint32_t slot) {
                              visit(tensor, slot < device::rules_of(user.op).outputs);
                            });
  }
}

template <class Index>
void fill_indices(Random random, uint32_t limit, const wire::Memory& memory) {
  for (Index& index : std::span(reinterpret_cast<Index*>(memory.data), memory.size / sizeof(Index))) {
    index = random.below(limit);
  }
}

}  // namespace

Machine::Machine() : scratch_(allocate(kArenaBytes)), workspace_(allocate(kArenaBytes)) {
  Random random(1);
  for (uint32_t word = 0; word < 2 * kMaxBufferBytes / 4; ++word) {
    noise_.push_back(random.bits());
    floats_.push_back((noise_.back() & 0x81FFFFFF) | 0x3E000000);  // from 1/8 to 2
    halves_.push_back((noise_.back() & 0x8FFF8FFF) | 0x30003000);
    masks_.push_back(word / 100 % 2 == 0 ? 0 : 0xFC00FC00);  // runs of minus infinity
  }
  close({scratch_, kArenaBytes});
  close({workspace_, kArenaBytes});
  one_thread_.start(1);
  if (three_threads_.start(3) != 3) std::abort();
}

Machine::~Machine() {
  three_threads_.stop();
  Free{}(scratch_);
  Free{}(workspace_);
}

bool Machine::can_run(const Setup& setup, const wire::Program& program, std::span<const wire::Memory> sizes) {
  bool small = program.commands.size() <= 4;
  for_each_operand(program, [&](const wire::Tensor& tensor, bool /*output*/) {
    const auto [a, b, c, d] = tensor.shape;
    small &= (!tensor.in_dram() || sizes[tensor.buffer].size <= kMaxBufferBytes) &&
             uint64_t{a} * b * c * d <= kMaxValues;
  });
  return small && target_of(setup).hmx == 0;
}

std::span<const std::byte> Machine::contents(const Setup& setup, Type type, uint32_t bytes,
                                             uint32_t buffer) const {
  const uint32_t choice = setup.data + buffer;
  const std::vector<uint32_t>* pool = &noise_;
  if (setup.data % 4 != 0 && type == Type::kF32) pool = &floats_;
  if (setup.data % 4 != 0 && type == Type::kF16) pool = choice % 3 == 0 ? &masks_ : &halves_;
  return std::as_bytes(std::span(*pool)).subspan(choice * 1000, bytes);
}

void Machine::fill(const Setup& setup, const wire::Tensor& tensor, const wire::Memory& memory) const {
  std::memcpy(memory.data, contents(setup, tensor.type, memory.size, tensor.buffer).data(), memory.size);
  if (setup.index_limit == 0) return;
  if (tensor.type == Type::kI32) fill_indices<int32_t>(Random(setup.data), setup.index_limit, memory);
  if (tensor.type == Type::kI64) fill_indices<int64_t>(Random(setup.data), setup.index_limit, memory);
}

wire::Outcome Machine::execute(const Setup& setup, const wire::Program& program,
                               std::span<const wire::Memory> buffers) {
  device::Target target = target_of(setup);
  // An op may work from either end of the workspace, so all of it shrinks to what the program claims.
  uint64_t workspace_bytes = 0;
  size_t streams_bytes = 0;
  scratch_claims_.clear();
  for (const wire::Command& command : program.commands) {
    device::Target divided = target;
    divided.stream_bytes = program.stream_bytes;
    divided.value_bytes = command.value_bytes;
    streams_bytes = size_t{divided.threads} * divided.stream_bytes_per_thread();
    const auto footprint = device::rules_of(command.op).footprint;
    const auto claim =
        footprint ? footprint(device::FusedOperands(program, command), divided) : device::Footprint{};
    workspace_bytes = std::max(workspace_bytes, claim.workspace_bytes);
    scratch_claims_.emplace_back(scratch_ + streams_bytes, command.value_bytes + claim.scratch_bytes);
  }
  target.workspace_bytes = round_up(workspace_bytes, kVectorBytes);

  // Only the portable set, which is the last, also prepares one token at a time as the NPU does.
  const auto kernel_sets = kernels::cpu_kernel_sets();
  context_.attach(
      {.target = target,
       .kernels = target.is_npu() ? kernel_sets.back() : kernel_sets[setup.kernel_set % kernel_sets.size()],
       .queue = target.threads == 1 ? &one_thread_ : &three_threads_,
       .workers = std::span(workers_).first(target.threads),
       .scratch = scratch_,
       .workspace = workspace_});
  const device::Observer observer{
      .before = [](void* self,
                   uint32_t command) { open(static_cast<Machine*>(self)->scratch_claims_[command]); },
      .after = [](void* self,
                  uint32_t command) { close(static_cast<Machine*>(self)->scratch_claims_[command]); },
      .argument = this};
  const std::span streams(scratch_, streams_bytes);
  const std::span workspace(workspace_, target.workspace_bytes);
  open(streams);
  open(workspace);
  const auto count = static_cast<uint32_t>(program.commands.size());
  const wire::Outcome outcome = device::execute(context_, program, buffers, {0, count}, observer);
  close(streams);
  close(workspace);
  return outcome;
}

uint32_t Machine::run(const Setup& setup, const wire::Program& program, std::span<const wire::Memory> sizes) {
  std::array<std::unique_ptr<std::byte, Free>, kBuffers> owned;
  std::array<wire::Memory, kBuffers> buffers;
  std::array<std::vector<std::byte>, kBuffers> unchanged;
  for_each_operand(program, [&](const wire::Tensor& tensor, bool output) {
    if (!tensor.in_dram()) return;
    wire::Memory& memory = buffers[tensor.buffer];
    if (memory.data == nullptr) {
      owned[tensor.buffer].reset(allocate(sizes[tensor.buffer].size));
      memory = {owned[tensor.buffer].get(), sizes[tensor.buffer].size};
      fill(setup, tensor, memory);
      if (!output) unchanged[tensor.buffer].assign(memory.data, memory.data + memory.size);
    }
    if (output) unchanged[tensor.buffer].clear();
  });

  const wire::Outcome outcome = execute(setup, program, buffers);

  for (uint32_t index = 0; index < kBuffers; ++index) {
    const std::vector<std::byte>& before = unchanged[index];
    if (before.empty() || std::memcmp(before.data(), buffers[index].data, before.size()) == 0) continue;
    std::fprintf(stderr, "buffer %u holds no output, and was written\n", index);
    std::abort();
  }
  return outcome.ok() ? program.commands.size() : outcome.command;
}

}  // namespace hexatile::fuzz

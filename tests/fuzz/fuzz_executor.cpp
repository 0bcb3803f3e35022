// libFuzzer's entry points: whatever bytes arrive, parsing, validating and running them is safe.
//
// Programs run on the CPU's kernels, with DMA as a copy. HMX plans, and tensors above 1 MiB or 2^18 values,
// are validated but not run: the HVX and HMX kernels are left to the simulator. `make asan` runs 10,000
// seeded inputs. `make fuzz` keeps its corpus and any crash in build-asan/tests/fuzz.
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "compiler/kernels.h"
#include "device/executor.h"
#include "fuzz/input.h"
#include "fuzz/machine.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace hexatile::fuzz {
namespace {

using Buffers = std::array<wire::Memory, kBuffers>;

// A run that never gets past an op's rules proves nothing about that op, so it fails.
class Coverage {
 public:
  ~Coverage() {
    constexpr uint64_t kEnoughInputs = 5000;
    if (inputs < kEnoughInputs) return;
    fmt::print(stderr, "{} inputs, {} parsed, {} valid; commands run:\n", inputs, parsed, valid);
    for (size_t op = 0; op < runs.size(); ++op) {
      fmt::print(stderr, "{:>10} {}\n", runs[op], device::rules_of(static_cast<wire::Op>(op)).name);
    }
    if (std::ranges::count(runs, 0) != 0) std::_Exit(EXIT_FAILURE);
  }

  uint64_t inputs = 0, parsed = 0, valid = 0;
  std::array<uint64_t, static_cast<size_t>(wire::Op::kCount)> runs{};
} coverage;

// Parses as if every buffer were as large as can be.
bool decode(std::span<const uint8_t> input, Setup& setup, runtime::Plan& plan) {
  if (input.size() < sizeof(Setup)) return false;
  std::memcpy(&setup, input.data(), sizeof(Setup));
  Buffers largest;
  largest.fill({nullptr, UINT32_MAX});
  wire::Program program;
  if (!wire::parse(std::as_bytes(input.subspan(sizeof(Setup))), largest, program).ok()) return false;
  plan.commands.assign(program.commands.begin(), program.commands.end());
  plan.steps.assign(program.steps.begin(), program.steps.end());
  plan.stream_bytes = program.stream_bytes;
  plan.tensors.assign(program.tensors.begin(), program.tensors.end());
  return true;
}

// The smallest buffers that hold the tensors.
Buffers buffers_for(const runtime::Plan& plan) {
  Buffers buffers;
  for (const wire::Command& command : plan.commands) {
    plan.program().for_each_tensor(command, [&](const wire::Tensor& tensor, const wire::Command&, uint32_t) {
      if (tensor.in_dram())
        buffers[tensor.buffer].size =
            std::max<uint32_t>(buffers[tensor.buffer].size, tensor.offset + wire::extent(tensor));
    });
  }
  return buffers;
}

void retune(const Setup& setup, runtime::Plan& plan) {
  for (wire::Command& command : plan.commands) {
    device::FusedOperands operands(plan.program(), command);
    compiler::select_kernel(command.op, operands, target_of(setup));
    command.kernel = operands.kernel;
    command.tuning = operands.tuning;
    auto& words = command.tuning.words;
    if (setup.tweak != 0) words[(setup.tweak - 1) % words.size()] = setup.tweak_value;
  }
}

// For reading a crash: set HEXATILE_FUZZ_SHOW and pass the fuzzer that input's file.
void show(const Setup& setup, const runtime::Plan& plan) {
  const device::Target& target = target_of(setup);
  fmt::print(stderr, "v{}, {} threads, {} bytes of scratch, HMX {}, indices below {}\n",
             target.hexagon_version, target.threads, target.scratch_bytes, target.hmx, setup.index_limit);
  for (const wire::Command& command : plan.commands) {
    fmt::print(stderr, "{}: kernel {}, epilogue {}, params {::#x}, tuning {}\n",
               device::rules_of(command.op).name, static_cast<uint32_t>(command.kernel),
               static_cast<uint32_t>(command.epilogue.glu.activation), command.params.words,
               command.tuning.words);
    const device::Operands operands = device::operands_of(command, plan.tensors);
    for (uint32_t slot = 0; slot < wire::kSlots; ++slot) {
      const device::View& view = operands[slot];
      if (!view) continue;
      fmt::print(stderr, "  slot {}: {} {}, strides {}, flags {}, buffer {} + {}\n", slot,
                 info(view.type).name, view.shape, view.stride, view.flags, view.buffer, view.offset);
    }
  }
}

void test(std::span<const uint8_t> input) {
  static const bool showing = std::getenv("HEXATILE_FUZZ_SHOW") != nullptr;
  static const auto machine = std::make_unique<Machine>();
  ++coverage.inputs;
  Setup setup;
  runtime::Plan plan;
  if (!decode(input, setup, plan)) return;
  if (showing) show(setup, plan);
  if (setup.retune % 2 != 0) {
    retune(setup, plan);
    if (showing) show(setup, plan);
  }

  Buffers buffers = buffers_for(plan);
  for (wire::Memory& buffer : buffers) buffer.size -= std::min<uint32_t>(buffer.size, setup.shortfall);
  const std::vector<std::byte> bytes = plan.serialise();
  wire::Program program;
  if (!wire::parse(bytes, buffers, program).ok()) return;
  ++coverage.parsed;
  if (!device::validate(program, target_of(setup)).ok()) return;
  ++coverage.valid;
  if (!Machine::can_run(setup, program, buffers)) return;
  for (const wire::Command& command : program.commands.first(machine->run(setup, program, buffers))) {
    ++coverage.runs[static_cast<size_t>(command.op)];
  }
}

bool can_mutate(const runtime::Plan& plan) {
  return !plan.commands.empty() && !plan.tensors.empty() &&
         std::ranges::all_of(plan.tensors, [](const wire::Tensor& tensor) {
           return static_cast<size_t>(tensor.type) < kTypes.size();
         });
}

// Seeds come from the planner as the run goes, so there is no corpus to keep in step with the wire format.
size_t next_input(uint8_t* data, size_t size, size_t max_size, Random random) {
  Setup setup;
  runtime::Plan plan;
  const bool usable = decode({data, size}, setup, plan) && can_mutate(plan);
  if (random.one_in(10)) return LLVMFuzzerMutate(data, size, max_size);
  const bool fresh = !usable || random.one_in(4);
  if (fresh) {
    const auto byte = [&] { return static_cast<uint8_t>(random.bits()); };
    setup = {.target = byte(), .kernel_set = byte(), .data = byte(), .index_limit = kIndexLimit, .retune = 1};
    plan = random_plan(random, target_of(setup));
  }
  for (uint32_t changes = random.below(3) + (fresh ? 0 : 1); changes != 0 && can_mutate(plan); --changes) {
    mutate(random, setup, plan);
  }
  const std::vector<std::byte> program = plan.serialise();
  if (sizeof(Setup) + program.size() > max_size) return size;
  std::memcpy(data, &setup, sizeof(Setup));
  std::memcpy(data + sizeof(Setup), program.data(), program.size());
  return sizeof(Setup) + program.size();
}

}  // namespace
}  // namespace hexatile::fuzz

// libFuzzer finds the mutator by a weak reference.
#pragma GCC visibility push(default)

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  hexatile::fuzz::test({data, size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  return hexatile::fuzz::next_input(data, size, max_size, hexatile::fuzz::Random(seed));
}

#pragma GCC visibility pop

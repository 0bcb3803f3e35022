// A packet's instructions run as if at once. Here they run one after another and write their registers in
// place. They are ordered so that reads come before writes where possible; the remaining reads use a copy of
// the old value.
#include "sim/emulator/packet.h"

#include <algorithm>
#include <bitset>

#include "sim/emulator/disassembler.h"
#include "sim/emulator/lowering.h"
#include "sim/emulator/program.h"
#include "sim/units/machine.h"

namespace hexatile::sim::emulator {
namespace {

using units::fail;

constexpr uint32_t kMaxWords = 4;
// Bits 15:14 of each word. A packet ends at a duplex or at kLast.
enum ParseBits : uint32_t { kDuplex, kMore, kEndsLoop, kLast };

// Scalar registers, then vector registers.
using Registers = std::bitset<size_t{kScalarRegisters} + kVectorRegisters>;

Registers registers_of(const Operand& operand) {
  Registers set;
  if (operand.slot >= (operand.is_vector() ? uint8_t{kVectorRegisters} : uint8_t{kScalarRegisters}))
    return set;
  for (uint32_t i = 0; i < operand.width(); ++i)
    set.set((operand.is_vector() ? kScalarRegisters : 0) + operand.slot + i);
  return set;
}

uint64_t timing_bits(const Operand& operand) {
  return operand.slot >= 32
             ? 0
             : uint64_t{2 * operand.width() - 1} << (operand.slot + (operand.is_vector() ? 32 : 0));
}

Operand old_copy(Operand operand) {
  operand.slot += operand.is_vector() ? uint8_t{kVectorRegisters} : uint8_t{kScalarRegisters};
  return operand;
}

struct Footprint {
  Registers old_reads, new_reads, writes, forwarded;
};

Footprint footprint_of(const Instruction& instruction) {
  Footprint result;
  for (const Operation& operation : instruction.operations) {
    for (const Operand& source : operation.sources)
      (source.is_new ? result.new_reads : result.old_reads) |= registers_of(source);
    if (operation.target) result.writes |= registers_of(*operation.target);
  }
  if (instruction.forwarded) result.forwarded = registers_of(*instruction.forwarded);
  return result;
}

// Memory accesses and branches keep the order of their encoding, which is that of their slots.
std::vector<Instruction> in_running_order(std::vector<Instruction> pending) {
  std::vector<Instruction> ordered;
  while (!pending.empty()) {
    size_t best = 0;
    int best_score = -1;
    for (size_t i = 0; i < pending.size(); ++i) {
      const Footprint own = footprint_of(pending[i]);
      bool has_inputs = true;
      bool is_in_order = true;
      bool overwrites = false;
      for (size_t j = 0; j < pending.size(); ++j) {
        if (j == i) continue;
        const Footprint other = footprint_of(pending[j]);
        has_inputs &= (own.new_reads & other.writes).none() && (own.old_reads & other.forwarded).none();
        is_in_order &= j > i || !((pending[i].accesses_memory && pending[j].accesses_memory) ||
                                  (pending[i].branches && pending[j].branches));
        overwrites |= (own.writes & other.old_reads).any();
      }
      const int score = 4 * has_inputs + 2 * is_in_order + !overwrites;
      if (score > best_score) best = i, best_score = score;
    }
    ordered.push_back(std::move(pending[best]));
    pending.erase(pending.begin() + best);
  }
  return ordered;
}

// Comparisons that write one predicate in one packet give it the AND of their results.
void merge_predicates(std::vector<Instruction>& instructions, Lowering& lowering) {
  Registers written;
  for (Instruction& instruction : instructions) {
    const std::optional<Operand> target = instruction.operations.back().target;
    if (!target || target->kind != Kind::kPredicate) continue;
    if ((written & registers_of(*target)).any()) {
      const Operand own = lowering.temporary(Kind::kPredicate);
      instruction.operations.back().target = own;
      instruction.operations.push_back(
          {find_semantics("p=and(p,p)"), target, {{Kind::kPredicate, target->slot, 0, true}, own}});
    }
    written |= registers_of(*target);
  }
}

// The registers that are read as they were before the packet, after something has written them.
Registers find_overwritten(const std::vector<Instruction>& instructions) {
  Registers written;
  Registers overwritten;
  for (const Instruction& instruction : instructions) {
    for (const Operation& operation : instruction.operations) {
      for (const Operand& source : operation.sources) {
        if (!source.is_new && (registers_of(source) & written).any()) overwritten |= registers_of(source);
      }
      if (operation.target) written |= registers_of(*operation.target);
    }
  }
  return overwritten;
}

MicroOp micro_op(const Operation& operation) {
  MicroOp op{operation.semantics->step, operation.semantics->function};
  for (size_t i = 0; i < operation.sources.size(); ++i)
    op.sources[i] = {operation.sources[i].immediate, operation.sources[i].slot};
  if (operation.target) op.target = operation.target->slot;
  return op;
}

void copy_with_hidden_bits(Cpu& cpu, const MicroOp* op) {
  const uint8_t slot = op->sources[0].slot;
  cpu.vectors[op->target] = cpu.vectors[slot];
  cpu.has_hidden_bits[op->target] = cpu.has_hidden_bits[slot];
  if (cpu.has_hidden_bits[slot]) cpu.hidden_bits[op->target] = cpu.hidden_bits[slot];
  HEXATILE_NEXT(cpu, op);
}

MicroOp copy(const Operand& to, const Operand& from) {
  static constexpr Semantics kVectorCopy{copy_with_hidden_bits};
  return micro_op({to.is_vector() ? &kVectorCopy : find_semantics("R=R"), to, {from}});
}

void record_timing(const Operation& operation, const Registers& forwarded, Packet& packet) {
  for (size_t i = 0; i < operation.sources.size(); ++i) {
    const Operand& source = operation.sources[i];
    packet.uses_hvx |= source.is_vector();
    const bool is_late = source.is_vector() && ((operation.timing & kEarlySources) == 0 ||
                                                (i == 0 && (operation.timing & kAccumulator) != 0));
    if (!is_late && !source.is_new && (registers_of(source) & forwarded).none())
      packet.early_reads |= timing_bits(source);
  }
  if (!operation.target) return;
  packet.uses_hvx |= operation.target->is_vector();
  if (operation.target->is_vector() || (operation.timing & kLateResult) != 0)
    packet.late_writes |= timing_bits(*operation.target);
}

void emit(std::vector<Instruction>& instructions, Packet& packet) {
  const Registers copied = find_overwritten(instructions);
  Registers forwarded;
  Registers written;
  for (const Instruction& instruction : instructions) {
    forwarded |= footprint_of(instruction).forwarded;
    written |= footprint_of(instruction).writes;
  }
  for (uint32_t bit = 0; bit < copied.size(); ++bit) {
    const bool is_vector = bit >= kScalarRegisters;
    const Operand named{is_vector ? Kind::kVector : Kind::kRegister,
                        static_cast<uint8_t>(is_vector ? bit - kScalarRegisters : bit)};
    if (copied[bit]) packet.ops.push_back(copy(old_copy(named), named));
  }

  for (Instruction& instruction : instructions) {
    for (Operation& operation : instruction.operations) {
      const bool forwards = instruction.forwarded && operation.target && operation.target->is_vector() &&
                            operation.target->slot == instruction.forwarded->slot;
      if (forwards && instruction.is_temporary) operation.target = old_copy(*operation.target);
      record_timing(operation, forwarded, packet);
      for (Operand& source : operation.sources) {
        const Registers read = registers_of(source);
        if (!source.is_new && read.any() && (read & copied) == read) source = old_copy(source);
      }
      packet.ops.push_back(micro_op(operation));
    }
    if (instruction.forwarded && !instruction.is_temporary)
      packet.ops.push_back(copy(old_copy(*instruction.forwarded), *instruction.forwarded));
  }
  if (written[kStackPointer]) packet.ops.push_back(micro_op({find_semantics("check_stack()")}));
}

}  // namespace

Packet translate(uint32_t address, uint32_t hexagon_version) {
  std::vector<uint32_t> words;
  const auto parse_bits = [&](size_t index) {
    return index < words.size() ? words[index] >> 14 & 3 : uint32_t{kLast};
  };
  while (words.empty() || (words.size() < kMaxWords && parse_bits(words.size() - 1) % kLast != kDuplex)) {
    const uint32_t at = address + 4 * words.size();
    if (address % 4 != 0 || !program().is_code(at))
      fail("a jump to {}, which is not code", {units::pointer_to(address)});
    words.push_back(*reinterpret_cast<const uint32_t*>(uintptr_t{at}));
  }
  Packet packet{.address = address, .next_address = static_cast<uint32_t>(address + 4 * words.size())};

  const std::vector<std::string> texts = disassemble(words, address, hexagon_version);
  if (texts.empty())
    fail("Hexagon v{} has no instruction {}", {hexagon_version, describe_packet(words, address).c_str()});
  Lowering lowering(address, packet.next_address);
  std::vector<Instruction> instructions;
  for (const std::string& text : texts) {
    if (text == "nop") continue;
    const std::optional<Statement> statement = parse(text);
    std::optional<Instruction> instruction = statement ? lowering.lower(*statement) : std::nullopt;
    if (!instruction) fail("the emulator lacks the instruction `{}`", {text.c_str()});
    instructions.push_back(std::move(*instruction));
  }
  instructions = in_running_order(std::move(instructions));
  merge_predicates(instructions, lowering);
  emit(instructions, packet);

  const std::string loops =
      std::string(parse_bits(0) == kEndsLoop ? "0" : "") + (parse_bits(1) == kEndsLoop ? "1" : "");
  if (!loops.empty()) packet.ops.push_back(micro_op({find_semantics("endloop" + loops + "()")}));
  packet.ops.push_back(kEndOfPacket);
  return packet;
}

}  // namespace hexatile::sim::emulator

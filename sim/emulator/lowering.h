#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/emulator/micro_op.h"
#include "sim/emulator/syntax.h"

namespace hexatile::sim::emulator {

struct Operand {
  Kind kind = Kind::kImmediate;
  uint8_t slot = kZero;
  uint32_t immediate = 0;
  bool is_new = false;  // reads what its own packet writes, as every use of a temporary does

  bool is_vector() const { return is_vector_kind(kind); }
  uint32_t width() const { return kind == Kind::kPair || kind == Kind::kVectorPair ? 2 : 1; }
};

// A micro-op whose operands are still the architecture's registers.
struct Operation {
  const Semantics* semantics;
  std::optional<Operand> target;
  std::vector<Operand> sources;
  uint8_t timing = 0;
};

struct Instruction {
  std::vector<Operation> operations;
  bool accesses_memory = false;
  bool branches = false;
  // What a .cur or .tmp instruction writes: the rest of its packet reads the new value.
  std::optional<Operand> forwarded;
  bool is_temporary = false;  // .tmp: the register itself keeps its value
};

// Turns the statements of one packet into operations that have semantics.
class Lowering {
 public:
  Lowering(uint32_t address, uint32_t next_address) : address_(address), next_address_(next_address) {}

  // Empty if the emulator lacks the instruction.
  std::optional<Instruction> lower(const Statement& statement);
  Operand temporary(Kind kind);

 private:
  using Operands = std::vector<Operand>;

  bool try_emit(const std::string& form, const std::optional<Operand>& target, const Operands& sources,
                uint8_t timing = 0);
  void emit(const std::string& form, const std::optional<Operand>& target, const Operands& sources,
            uint8_t timing = 0);
  Operand emit_temporary(const std::string& form, Kind kind, const Operands& sources);
  Operand source(const Term& term, bool selects_halves = true);
  Operand condition(const Term& test, bool& negated);

  // lowering.cpp
  void assign(const Statement& statement, const Term* mask);
  void scalar(const Operand& target, const Term& value, char accumulation);
  void vector(const Term& written, const Operand& target, const Term& value, char accumulation,
              const Term* mask);
  void command(const Statement& statement);
  bool frame(const Term& call);

  // lowering_memory.cpp
  struct Address {
    Operand value;
    std::optional<Operand> base;  // a register to update afterwards
    Operand updated;
  };
  Address address(const Term& access, Kind data = Kind::kRegister);
  void load(const Operand& target, const Term& access);
  void store(const Statement& statement, const Term* mask);
  void scatter_or_gather(const Statement& statement, const Term* mask);

  uint32_t address_;
  uint32_t next_address_;
  uint8_t scalar_temporaries_ = kScalarTemporaries;
  uint8_t vector_temporaries_ = kVectorTemporaries;
  Instruction instruction_;
  bool failed_ = false;
};

// "add" for the + of +=, and so on.
const char* name_of_accumulation(char accumulation);

inline Operand immediate(uint32_t value) { return {.immediate = value}; }
inline Operand register_of(const Term& term) {
  return {term.kind, static_cast<uint8_t>(term.value), 0, term.is_new};
}

}  // namespace hexatile::sim::emulator

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Hexagon's assembly language is algebraic, so one small grammar covers every instruction that LLVM prints:
//   [if (condition)] [targets OP=] value
namespace hexatile::sim::emulator {

// The letters are those of the intrinsics' names.
enum class Kind : char {
  kRegister = 'R',
  kPair = 'P',
  kPredicate = 'p',
  kVector = 'V',
  kVectorPair = 'W',
  kVectorPredicate = 'Q',
  kImmediate = 'I',
  kCall = '(',  // a name, with or without arguments
};

inline bool is_vector_kind(Kind kind) {
  return kind == Kind::kVector || kind == Kind::kVectorPair || kind == Kind::kVectorPredicate;
}

struct Term {
  Kind kind = Kind::kCall;
  char prefix = 0;            // '!', '~' or '-'
  uint32_t value = 0;         // an immediate, or a register's slot in Cpu
  bool reversed = false;      // a vector pair such as v0:1
  bool is_new = false;        // r0.new
  bool is_conjugate = false;  // r0*
  std::string name;           // of a call; "cur" or "tmp" for a vector that its own packet reads
  std::string type;           // of the lanes: the `h` of v0.h
  std::vector<Term> arguments;
  std::string separators;  // between the arguments: ",," or, in an address, "+<<"
  std::string modifiers;   // ":<<1:sat"

  bool is_call() const { return kind == Kind::kCall; }
  bool is_vector() const { return is_vector_kind(kind); }
};

struct Statement {
  std::optional<Term> condition;  // a call without a name
  std::vector<Term> targets;
  char accumulation = 0;  // the + of +=
  Term value;
};

std::optional<Statement> parse(std::string_view text);

}  // namespace hexatile::sim::emulator

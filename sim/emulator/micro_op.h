#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>
#include <utility>

#include "sim/emulator/cpu.h"
#include "sim/units/hvx/float.h"

// A packet is translated once into micro-ops, each of which ends by calling the next.
namespace hexatile::sim::emulator {

struct MicroOp;
using Step = void (*)(Cpu&, const MicroOp*);

// A scalar source's value is its slot plus `immediate`, so one step serves both registers and immediates.
struct Source {
  uint32_t immediate = 0;
  uint8_t slot = kZero;
};

struct MicroOp {
  Step step = nullptr;
  void (*function)() = nullptr;  // for a step that serves many instructions
  std::array<Source, 5> sources{};
  uint8_t target = kZero + 1;
};

#define HEXATILE_NEXT(cpu, op) [[clang::musttail]] return (op)[1].step(cpu, (op) + 1)

template <class T>
decltype(auto) read(const Cpu& cpu, Source source) {
  using Value = std::remove_cvref_t<T>;
  if constexpr (std::is_same_v<Value, hvx::Qf32> || std::is_same_v<Value, hvx::Qf16>) {
    // A register that qfloat arithmetic did not write has no hidden bits. It reads with v75's implied ones.
    const bool hidden = cpu.has_hidden_bits[source.slot];
    return Value{cpu.vectors[source.slot], hidden                             ? cpu.hidden_bits[source.slot]
                                           : std::is_same_v<Value, hvx::Qf32> ? Q6_V_vsplat_R(8)
                                                                              : Q6_Vh_vsplat_R(8)};
  } else if constexpr (std::is_same_v<Value, hvx::Qf32Pair>) {
    return Value{read<hvx::Qf32>(cpu, source),
                 read<hvx::Qf32>(cpu, {.slot = static_cast<uint8_t>(source.slot + 1)})};
  } else if constexpr (sizeof(Value) >= kVectorBytes) {
    return reinterpret_cast<const Value&>(cpu.vectors[source.slot]);
  } else if constexpr (sizeof(Value) == 8) {
    Value value;
    std::memcpy(&value, &cpu.scalars[source.slot], sizeof(value));
    return value;
  } else if constexpr (std::is_same_v<Value, float>) {
    return std::bit_cast<float>(cpu.scalars[source.slot] + source.immediate);
  } else {
    return static_cast<Value>(cpu.scalars[source.slot] + source.immediate);
  }
}

// A bool is a predicate, and a smaller integer is extended as its type says.
template <class Value>
void write(Cpu& cpu, uint8_t slot, const Value& value) {
  if constexpr (std::is_same_v<Value, hvx::Qf32> || std::is_same_v<Value, hvx::Qf16>) {
    cpu.vectors[slot] = value.bits;
    cpu.hidden_bits[slot] = value.hidden;
    cpu.has_hidden_bits[slot] = true;
  } else if constexpr (std::is_same_v<Value, hvx::Qf32Pair>) {
    write(cpu, slot, value.even);
    write(cpu, slot + 1, value.odd);
  } else if constexpr (sizeof(Value) >= kVectorBytes) {
    std::memcpy(static_cast<void*>(&cpu.vectors[slot]), &value, sizeof(value));
    std::memset(&cpu.has_hidden_bits[slot], 0, sizeof(value) / kVectorBytes);
  } else if constexpr (std::is_floating_point_v<Value>) {
    // Every NaN that Hexagon makes is all ones.
    using Bits = std::conditional_t<sizeof(Value) == 4, uint32_t, uint64_t>;
    write(cpu, slot, __builtin_isnan(value) ? ~Bits{0} : std::bit_cast<Bits>(value));
  } else if constexpr (sizeof(Value) == 8) {
    std::memcpy(&cpu.scalars[slot], &value, sizeof(value));
  } else if constexpr (std::is_same_v<Value, bool>) {
    cpu.scalars[slot] = value ? 0xFF : 0;
  } else {
    cpu.scalars[slot] = static_cast<uint32_t>(value);  // NOLINT(bugprone-signed-char-misuse)
  }
}

// What the clock needs to know of an instruction.
enum Timing : uint8_t {
  kLateResult = 1,    // scalar: the next packet stalls if it reads the result
  kEarlySources = 2,  // HVX: it stalls on a vector that the packet before wrote
  kAccumulator = 4,   // with kEarlySources: except on its first source
};

// What one form of an instruction does.
struct Semantics {
  Step step;
  void (*function)() = nullptr;
  uint8_t timing = 0;
};

// Scalar forms are keyed by their shape, as in "R=add(R,R):sat", where R is also any immediate. HVX forms
// are keyed by their intrinsic's name, as in "Vw_vadd_VwVw_sat".
void define(const std::string& form, Semantics semantics);
const Semantics* find_semantics(const std::string& form);

namespace detail {

// A function that takes the Cpu first gets it; its other parameters are the sources.
template <class Result, class... Sources, class Function>
[[gnu::always_inline]] inline void apply(Cpu& cpu, const MicroOp& op, Function function) {
  [&]<size_t... Index>(std::index_sequence<Index...>) __attribute__((always_inline)) {
    if constexpr (std::is_void_v<Result>) {
      function(read<Sources>(cpu, op.sources[Index])...);
    } else {
      write(cpu, op.target, function(read<Sources>(cpu, op.sources[Index])...));
    }
  }(std::index_sequence_for<Sources...>());
}

template <class Lambda, class Result, class... Sources>
void inline_step(Cpu& cpu, const MicroOp* op) {
  apply<Result, Sources...>(cpu, *op, Lambda());
  HEXATILE_NEXT(cpu, op);
}
template <class Lambda, class Result, class... Sources>
void inline_step_with_cpu(Cpu& cpu, const MicroOp* op) {
  apply<Result, Sources...>(
      cpu, *op, [&](auto&&... sources) __attribute__((always_inline)) { return Lambda()(cpu, sources...); });
  HEXATILE_NEXT(cpu, op);
}
template <class Result, class... Sources>
void calling_step(Cpu& cpu, const MicroOp* op) {
  apply<Result, Sources...>(cpu, *op, reinterpret_cast<Result (*)(Sources...)>(op->function));
  HEXATILE_NEXT(cpu, op);
}

template <class Lambda, class Result, class... Sources>
Step step_of(Result (*)(Sources...)) {
  return inline_step<Lambda, Result, Sources...>;
}
template <class Lambda, class Result, class... Sources>
Step step_of(Result (*)(Cpu&, Sources...)) {
  return inline_step_with_cpu<Lambda, Result, Sources...>;
}

}  // namespace detail

// Defines a form as a lambda without captures, which is compiled into its step.
template <class Lambda>
  requires std::is_class_v<Lambda> && (!std::is_same_v<Lambda, Semantics>)
void define(const char* form, Lambda lambda, uint8_t timing = 0) {
  define(form, {detail::step_of<Lambda>(+lambda), nullptr, timing});
}

// Defines a form as a call of a function.
template <class Result, class... Sources>
void define(const char* form, Result (*function)(Sources...), uint8_t timing = 0) {
  define(form, {detail::calling_step<Result, Sources...>, reinterpret_cast<void (*)()>(function), timing});
}

// Each of these defines the forms of one file.
void define_scalar_forms();
void define_packed_forms();
void define_fixed_point_forms();
void define_scalar_float_forms();
void define_memory_forms();
void define_control_forms();
void define_vector_forms();
void define_vector_float_forms();
void define_hmx_forms();

}  // namespace hexatile::sim::emulator

#pragma once

#include <span>

#include "device/context.h"
#include "device/op.h"
#include "wire/program.h"

namespace hexatile::device {

// A command's operands, without its steps. With no buffers, their addresses are null.
void resolve(const wire::Command& command, std::span<const wire::Tensor> tensors, const Addresses& memory,
             Operands& operands);
Operands operands_of(const wire::Command& command, std::span<const wire::Tensor> tensors);

// A command's operands with its steps.
class FusedOperands : public Operands {
 public:
  FusedOperands(const wire::Program& program, const wire::Command& command, const Addresses& memory = {});
  FusedOperands(const FusedOperands&) = delete;
  FusedOperands& operator=(const FusedOperands&) = delete;

 private:
  union {  // left uninitialised, since most commands have none
    std::array<Step, wire::kChains * wire::kMaxChainSteps> steps_;
  };
};

// Checks one command against its op's rules and the target's memory.
wire::Outcome validate(wire::Op op, const Operands& operands, const Target& target);
// Checks every command of a parsed program.
wire::Outcome validate(const wire::Program& program, const Target& target);

// Optional callbacks around each command, on thread 0.
struct Observer {
  void (*before)(void* argument, uint32_t command) = nullptr;
  void (*after)(void* argument, uint32_t command) = nullptr;
  void* argument = nullptr;
};

// Runs some commands of a validated program, until one fails. Only the buffers that they name need an
// address. No DMA is in flight afterwards, but results may be dirty in the cache: see CacheTracker.
wire::Outcome execute(Context& context, const wire::Program& program, std::span<const wire::Memory> buffers,
                      Interval commands, const Observer& observer = {});

}  // namespace hexatile::device

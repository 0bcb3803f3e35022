// Branches, hardware loops, control registers, and the instructions that reach the DMA and cache models.
#include "platform/hexagon/instructions.h"
#include "sim/clock/caches.h"
#include "sim/emulator/arithmetic.h"
#include "sim/emulator/micro_op.h"
#include "sim/emulator/program.h"
#include "sim/units/cache.h"
#include "sim/units/machine.h"
#include "sim/units/threads.h"

namespace hexatile::sim::emulator {
namespace {

using namespace units;
namespace instructions = platform::instructions;

constexpr u32 kRoundingMode = 3U << 22;     // of USR
constexpr u32 kLoopConfigurationShift = 8;  // iterations until spNloop0 sets p3
constexpr double kTimerMhz = 19.2;

template <u32 kRunsOn>
void predicated(Cpu& cpu, const MicroOp* op) {
  op += (cpu.scalars[op->sources[0].slot] & 1) == kRunsOn ? 1 : op->sources[1].immediate;
  [[clang::musttail]] return op->step(cpu, op);
}

bool branch(Cpu& cpu, u32 target) {
  if (cpu.branched) return false;
  cpu.branched = true;
  cpu.next_address = target;
  clock::now += clock::kTakenBranchCycles;
  return true;
}

bool repeat(Cpu& cpu, ScalarSlot start) {
  u32& count = cpu.scalars[start + 1];
  if (count <= 1) return false;
  --count;
  cpu.next_address = cpu.scalars[start];
  return true;
}

bool end_inner_loop(Cpu& cpu) {
  if (const u32 left = cpu.scalars[kUserStatus] >> kLoopConfigurationShift & 3; left != 0) {
    cpu.scalars[kUserStatus] -= 1U << kLoopConfigurationShift;
    if (left == 1) cpu.scalars[kPredicates + 3] = 0xFF;
  }
  return repeat(cpu, kLoopStart0);
}

u64 counter(const Cpu& cpu, u32 which) {
  if (which == kPacketCount) return cpu.packets;
  return which == kCycleCount ? clock::now : static_cast<u64>(clock::microseconds(clock::now) * kTimerMhz);
}

void check_stack(const Cpu& cpu) {
  if (cpu.scalars[kStackPointer] < cpu.stack_limit)
    fail("stack overflow: the stack has {} bytes", {running().device_stack.size()});
}

void check_status(u32 status) {
  if ((status & kRoundingMode) != 0) fail("the emulator lacks rounding modes other than to nearest");
}

}  // namespace

// clang-format off
void define_control_forms() {
  define("skip_unless(p,R)", Semantics{predicated<1>});
  define("skip_if(p,R)", Semantics{predicated<0>});
  define("jump(R)", [](Cpu& cpu, u32 target) { branch(cpu, target); });
  define("R=call(R,R,R)", [](Cpu& cpu, u32 link, u32 target, u32 next) { return branch(cpu, target) ? next : link; });
  define("endloop0()", [](Cpu& cpu) { end_inner_loop(cpu); });
  define("endloop1()", [](Cpu& cpu) { repeat(cpu, kLoopStart1); });
  define("endloop01()", [](Cpu& cpu) { if (!end_inner_loop(cpu)) repeat(cpu, kLoopStart1); });
  define("trap0(R)", [](Cpu& cpu, u32 cause) { trap(cpu, cause); });

  define("P=scramble(P,R)", [](u64 record, u32 key) { return record ^ u64{key} << 32; });
  define("R=pack(p,p,p,p)", [](u32 a, u32 b, u32 c, u32 d) { return a | b << 8 | c << 16 | d << 24; });
  define("P=counter(R)", [](Cpu& cpu, u32 which) { return counter(cpu, which); });
  define("check_stack()", [](Cpu& cpu) { check_stack(cpu); });
  define("check_status(R)", check_status);
  for (const char* hint : {"hintjr(R)", "isync()", "icinva(R)", "trace(R)", "unpause()"}) define(hint, [] {});

  define("pause(R)", [](u32 cycles) { clock::now += cycles; });
  define("syncht()", instructions::syncht);
  define("barrier()", [] { clock::now += clock::kAtomicCycles; });
  define("dcfetch(R)", clock::prefetch_to_l1);
  define("dccleana(R)", [](u32 at) { cache::maintain_line(at, cache::kFlush); });
  define("dccleaninva(R)", [](u32 at) { instructions::dccleaninva(pointer_to(at)); });
  define("dcinva(R)", [](u32 at) { instructions::dcinva(pointer_to(at)); });
  define("l2fetch(R,P)", [](u32 at, u64 box) { instructions::l2fetch(pointer_to(at), box); });
  define("l2fetch(R,R)", [](u32 at, u32 box) { instructions::l2fetch(pointer_to(at), u64{box >> 16} << 32 | (box & 0xFF00) << 8 | (box & 0xFF)); });

  define("release(R)", [](u32 at) { instructions::release(pointer_to(at)); });
  define("dmstart(R)", [](u32 at) { instructions::dmstart(pointer_to(at)); });
  define("dmlink(R,R)", [](u32 tail, u32 next) { instructions::dmlink(pointer_to(tail), pointer_to(next)); });
  define("R=dmpoll()", instructions::dmpoll);
  define("R=dmpause()", instructions::dmpause);
  define("R=dmwait()", [] { while (instructions::dmpoll() == instructions::kDmaRunning) yield_if_ahead(); return u32{instructions::kDmaIdle}; });
}
// clang-format on

}  // namespace hexatile::sim::emulator

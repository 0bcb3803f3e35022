#include "sim/emulator/interpreter.h"

#include <cstdio>
#include <deque>
#include <map>
#include <memory>

#include "sim/clock/clock.h"
#include "sim/clock/trace.h"
#include "sim/emulator/packet.h"
#include "sim/emulator/program.h"
#include "sim/units/hvx/state.h"
#include "sim/units/machine.h"
#include "sim/units/threads.h"

namespace hexatile::sim::emulator {
namespace {

using namespace units;

constexpr uint32_t kReturnAddress = kHostFunctions;  // a jump here returns from call()
constexpr uint32_t kPageShift = 16;
constexpr uint32_t kFirstCalleeSaved = 16;
constexpr uint32_t kClobbered = 0xDEADBEEF;

using Page = std::array<Packet*, (1U << kPageShift) / 4>;
std::array<std::unique_ptr<Page>, 1U << (32 - kPageShift)> pages;
std::deque<Packet> packets;
std::array<Cpu, kMaxThreads + 1> cpus;
uint32_t hexagon_version = 0;
uint64_t cycle_limit = UINT64_MAX;
uint32_t last_bound = kReturnAddress;

Packet*& entry_for(uint32_t address) {
  std::unique_ptr<Page>& page = pages[address >> kPageShift];
  if (page == nullptr) [[unlikely]]
    page = std::make_unique<Page>();
  return (*page)[address % (1U << kPageShift) / 4];
}

// A message about a wild jump names the function that made it.
[[gnu::noinline]] Packet* translate_at(uint32_t address) {
  if (address == 0 && program().is_library())
    fail("a jump to address 0, as when an import is called although this firmware lacks it");
  if (program().is_code(address)) running_cpu().address = address;
  return &packets.emplace_back(translate(address, hexagon_version));
}

Packet& packet_at(uint32_t address) {
  Packet*& entry = entry_for(address);
  if (entry == nullptr || entry->address != address) [[unlikely]]
    entry = translate_at(address);
  return *entry;
}

void host_step(Cpu& cpu, const MicroOp* op) {
  reinterpret_cast<HostFunction>(op->function)(cpu);
  HEXATILE_NEXT(cpu, op);
}

MicroOp host_call(HostFunction function) { return {host_step, reinterpret_cast<void (*)()>(function)}; }

// Clobbers the caller-saved registers, as real firmware may.
void return_from_host(Cpu& cpu) {
  std::fill(&cpu.scalars[2], &cpu.scalars[kFirstCalleeSaved], kClobbered);
  std::fill(&cpu.scalars[kPredicates], &cpu.scalars[kScalarRegisters], kClobbered & 0xFF);
  cpu.next_address = cpu.scalars[kLinkRegister];
}

// The running function and its packet's address in the file. In the firmware, the caller's.
const char* location() {
  static std::array<char, 256> text;
  const Cpu& cpu = running_cpu();
  const bool is_in_firmware = cpu.address >= kHostFunctions;
  const uint32_t address = is_in_firmware ? cpu.scalars[kLinkRegister] - 4 : cpu.address;
  std::snprintf(text.data(), text.size(), "%s%.200s at 0x%x", is_in_firmware ? "a call from " : "",
                program().function_at(address).c_str(), address - program().base());
  return program().is_code(address) ? text.data() : "the firmware";
}

void switch_threads(const Cpu& cpu) {
  if (clock::now > cycle_limit) fail("the program is still running after {} cycles", {cycle_limit});
  if (clock::trace::is_recording())
    clock::trace::sample(running().index, running().name.data(), program().function_at(cpu.address));
  yield();
}

void run(Cpu& cpu, uint32_t address) {
  uint64_t late_writes = 0;
  for (Packet* next = &packet_at(address);;) {
    Packet& packet = *next;
    cpu.address = packet.address;
    if (packet.uses_hvx) require_vector_unit();
    const uint64_t began = clock::now;
    clock::now += (packet.early_reads & late_writes) != 0 ? 2 * clock::kPacketCycles : clock::kPacketCycles;
    late_writes = packet.late_writes;
    cpu.next_address = packet.next_address;
    cpu.branched = false;
    packet.ops[0].step(cpu, packet.ops.data());
    address = cpu.next_address;
    ++cpu.packets;
    ++packet.runs;
    packet.cycles += clock::now - began;
    if (clock::now > clock::slice_end) [[unlikely]]
      switch_threads(cpu);
    next = packet.successor;
    if (next == nullptr || next->address != address) [[unlikely]] {
      if (address == kReturnAddress) return;
      next = packet.successor = &packet_at(address);
    }
  }
}

}  // namespace

void start(const Chip& chip) {
  hexagon_version = chip.version;
  hvx::set_version(chip.version);
  clock::start(chip);
  describe_location = location;
}

void limit_cycles(uint64_t cycles) { clock::slice_end = cycle_limit = cycles; }

Cpu& running_cpu() { return cpus[running().index]; }

void use_stack(uint32_t base, uint32_t bytes) {
  running().device_stack = {base, base + bytes};
  running_cpu().stack_limit = base;
  running_cpu().scalars[kStackPointer] = base + bytes;
}

uint32_t call(uint32_t address, std::initializer_list<uint32_t> arguments) {
  Cpu& cpu = running_cpu();
  const auto saved = std::tuple(cpu.scalars, cpu.address, cpu.next_address, cpu.branched);
  std::ranges::copy(arguments, cpu.scalars.begin());
  cpu.scalars[kLinkRegister] = kReturnAddress;
  run(cpu, address);
  const uint32_t result = cpu.scalars[0];
  std::tie(cpu.scalars, cpu.address, cpu.next_address, cpu.branched) = saved;
  return result;
}

uint32_t bind(HostFunction function) {
  last_bound += 4;
  entry_for(last_bound) = &packets.emplace_back(
      Packet{.ops = {host_call(function), host_call(return_from_host), kEndOfPacket}, .address = last_bound});
  return last_bound;
}

void set_breakpoint(uint32_t address, HostFunction function) {
  std::vector<MicroOp>& ops = packet_at(address).ops;
  ops.insert(ops.begin(), host_call(function));
}

void trace_functions() {
  std::map<std::string, std::vector<clock::trace::PacketTotal>> functions;
  for (Packet& packet : packets) {
    // A host function's cycles include the time for which it blocks.
    if (packet.runs != 0 && clock::trace::is_recording() && packet.address < kReturnAddress)
      functions[program().function_at(packet.address)].push_back(
          {packet.address - program().base(), packet.runs, packet.cycles});
    packet.runs = packet.cycles = 0;
  }
  for (const auto& [name, totals] : functions) clock::trace::function(name, totals);
}

}  // namespace hexatile::sim::emulator

// usage: list-unsupported VERSION FILE
// Translates every packet of a static program or a DSP library without running it, and prints those that
// fail.
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "sim/emulator/packet.h"
#include "sim/emulator/program.h"
#include "sim/units/machine.h"

using namespace hexatile::sim::units;
using namespace hexatile::sim::emulator;

void hexatile::sim::emulator::trap(Cpu& /*cpu*/, uint32_t /*cause*/) {}

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  static Report last_report;
  report = &last_report;
  on_failure = [] { throw std::runtime_error(std::exchange(report->violation, {}).data()); };
  if (!program().load_executable(argv[2]).empty() &&
      !program().load_library(argv[2], [](const std::string&) { return 4; }).empty())
    return 2;
  uint32_t packets = 0;
  for (const Program::Function& function : program().functions()) {
    for (uint32_t at = function.range.begin; at < function.range.begin + function.range.bytes; ++packets) {
      try {
        at = translate(at, std::strtoul(argv[1], nullptr, 10)).next_address;
      } catch (const std::runtime_error& error) {
        std::puts(error.what());
        while ((*reinterpret_cast<uint32_t*>(pointer_to(std::exchange(at, at + 4))) >> 14 & 3) % 3 != 0)
          continue;
      }
    }
  }
  std::fprintf(stderr, "%u packets\n", packets);
  return packets != 0 ? 0 : 2;
}

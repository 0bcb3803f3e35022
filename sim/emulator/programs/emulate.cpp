// hexatile-emulate: runs a static Hexagon program for Linux, and prints its modelled cycles.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "sim/clock/clock.h"
#include "sim/emulator/interpreter.h"
#include "sim/emulator/program.h"
#include "sim/units/machine.h"
#include "sim/units/threads.h"

namespace hexatile::sim::emulator {
namespace {

using namespace units;

constexpr int kCannotRun = 125;
constexpr uint32_t kStackBytes = 8 * kMiB;
constexpr uint32_t kSystemCallNumber = 6;  // the register that holds it
enum SystemCall : uint32_t { kRead = 63, kWrite = 64, kExit = 93, kExitGroup = 94 };

const Chip* chip = nullptr;

[[noreturn]] void fatal(const std::string& reason) {
  std::fprintf(stderr, "hexatile-emulate: %s\n", reason.c_str());
  os::exit(kCannotRun);
}

// Linux's initial stack: argc, the arguments, no variables and no auxiliary values.
void prepare_stack(const std::vector<std::string>& arguments) {
  std::byte* guard = os::reserve(os::kPageBytes + kStackBytes);
  if (guard == nullptr || !os::commit(guard + os::kPageBytes, kStackBytes))
    fatal("there is no room for the stack");
  Cpu& cpu = running_cpu();
  use_stack(address_of(guard) + os::kPageBytes, kStackBytes);
  cpu.stack_limit = 0;  // the program may move to a stack of its own
  uint32_t top = cpu.scalars[kStackPointer];
  std::vector<uint32_t> words{static_cast<uint32_t>(arguments.size())};
  for (const std::string& argument : arguments) {
    top -= argument.size() + 1;
    std::memcpy(pointer_to(top), argument.c_str(), argument.size() + 1);
    words.push_back(top);
  }
  words.resize(words.size() + 4);
  cpu.scalars[kStackPointer] = round_down<uint32_t>(top - 4 * words.size(), 16);
  std::memcpy(pointer_to(cpu.scalars[kStackPointer]), words.data(), 4 * words.size());
}

[[noreturn]] void run(const std::vector<std::string>& arguments) {
  static Report last_report;
  report = &last_report;
  on_failure = [] { fatal(report->violation.data()); };
  os::start(
      [](uintptr_t address) { fail("a load or store at {}, which is unmapped", {pointer_to(address)}); });
  if (const std::string problem = program().load_executable(arguments[0]); !problem.empty())
    fatal("cannot load " + arguments[0] + ": " + problem);
  setup.chip_version = chip->version;
  start(*chip);
  set_hvx_lock(true);
  prepare_stack(arguments);
  call(program().entry(), {});
  fatal("the program returned from its entry point instead of calling exit");
}

}  // namespace

void trap(Cpu& cpu, uint32_t cause) {
  const uint32_t number = cpu.scalars[kSystemCallNumber];
  uint32_t& first = cpu.scalars[0];
  if (cause != 1) fail("trap0(#{}) is not a Linux system call", {cause});
  if (number == kExit || number == kExitGroup) {
    std::fprintf(stderr,
                 "hexatile-emulate: %" PRIu64 " cycles (modelled, not measured) and %" PRIu64
                 " packets on %s\n",
                 clock::now, cpu.packets + 1, std::string(chip->name).c_str());
    os::exit(static_cast<int>(first));
  }
  if (number != kRead && number != kWrite)
    fail("the emulator lacks system call {}: it has read, write and exit", {number});
  void* data = pointer_to(cpu.scalars[1]);
  const int file = static_cast<int>(first);
  const ssize_t result =
      number == kRead ? ::read(file, data, cpu.scalars[2]) : ::write(file, data, cpu.scalars[2]);
  first = result < 0 ? -errno : result;
}

}  // namespace hexatile::sim::emulator

int main(int argc, char** argv) try {
  using namespace hexatile;
  CLI::App app("Runs a static Hexagon program for Linux, and prints its modelled cycles to standard error.");
  app.footer("The exit code is the program's, or 125 if it cannot be run.");
  std::string chip = "sm8650";
  std::vector<std::string> arguments;
  app.add_option("--chip", chip, "One of " + chip_names())->capture_default_str();
  app.add_option("PROGRAM", arguments, "The program, and its arguments")->required();
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : sim::emulator::kCannotRun;
  }
  sim::emulator::chip = find_chip(chip);
  if (sim::emulator::chip == nullptr)
    sim::emulator::fatal("--chip is '" + chip + "', but must be one of " + chip_names());
  sim::emulator::run(arguments);
} catch (const std::exception& error) {
  hexatile::sim::emulator::fatal(error.what());
}

// hexatile-emulate: runs a static Hexagon program for Linux, and prints its modelled cycles.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <cinttypes>
#include <csignal>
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
uint32_t stack_guard = 0;

[[noreturn]] void fatal(const std::string& reason) {
  std::fprintf(stderr, "hexatile-emulate: %s\n", reason.c_str());
  os::exit(kCannotRun);
}

// Linux's initial stack: argc, the arguments, no variables and no auxiliary values.
void prepare_stack(const std::vector<std::string>& arguments) {
  std::byte* guard = os::reserve(os::kPageBytes + kStackBytes);
  if (guard == nullptr || !os::commit(guard + os::kPageBytes, kStackBytes))
    fatal("there is no room for the stack");
  stack_guard = address_of(guard);
  Cpu& cpu = running_cpu();
  use_stack(stack_guard + os::kPageBytes, kStackBytes);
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

void on_fault(uintptr_t address) {
  if (address - stack_guard < os::kPageBytes) fail("stack overflow: the stack has {} bytes", {kStackBytes});
  fail_access(address);
}

[[noreturn]] void run(const std::vector<std::string>& arguments, uint64_t max_cycles) {
  static Report last_report;
  report = &last_report;
  on_failure = [] { fatal(report->violation.data()); };
  os::start(on_fault);
  // trap() reports these as errors of the write.
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
  if (const std::string problem = program().load_executable(arguments[0]); !problem.empty())
    fatal("cannot load " + arguments[0] + ": " + problem);
  setup.chip = chip - kChips.data();
  setup.chip_version = chip->version;
  start(*chip);
  limit_cycles(max_cycles);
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
  // A program that ignores these would write for ever.
  if (result < 0 && (errno == EPIPE || errno == ENOSPC || errno == EFBIG))
    fail("cannot write the program's output: {}", {std::strerror(errno)});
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
  uint64_t max_cycles = UINT64_MAX;
  app.add_option("--max-cycles", max_cycles, "Stop the program with an error after this many cycles")
      ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""));
  app.add_option("PROGRAM", arguments, "The program, and its arguments. Put -- before any that begin with -")
      ->required();
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  }
  sim::emulator::chip = find_chip(chip);
  if (sim::emulator::chip == nullptr)
    sim::emulator::fatal("--chip is '" + chip + "', but must be one of " + chip_names());
  sim::emulator::run(arguments, max_cycles);
} catch (const std::exception& error) {
  hexatile::sim::emulator::fatal(error.what());
}

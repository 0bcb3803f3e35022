#include "sim/units/machine.h"

#include "sim/units/hvx/state.h"
#include "sim/units/os.h"
#include "sim/units/threads.h"

namespace hexatile::sim::units {
namespace {

uint64_t draws = 0;

class Message {
 public:
  void add(char letter) {
    if (length_ + 1 < report->violation.size()) report->violation[length_++] = letter;
  }

  void add(const FormatArg& arg) {
    if (arg.text != nullptr) {
      for (const char* letter = arg.text; *letter != 0; ++letter) add(*letter);
      return;
    }
    if (arg.base == 16) add(FormatArg("0x"));
    add_digits(arg.number, arg.base);
  }

  void add(std::initializer_list<const char*> texts) {
    for (const char* text : texts) add(FormatArg(text));
  }

 private:
  void add_digits(uint64_t number, uint32_t base) {
    if (number >= base) add_digits(number / base, base);
    add("0123456789abcdef"[number % base]);
  }

  uint32_t length_ = 0;
};

}  // namespace

Setup setup;
Report* report = nullptr;

uint32_t random_below(uint32_t bound) {
  uint64_t bits = (uint64_t{setup.faults.seed} << 32) + ++draws * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return static_cast<uint32_t>((bits >> 32) * bound >> 32);
}

bool completes_early() { return setup.faults.seed != 0 && random_below(4) == 0; }

void fail(const char* format, std::initializer_list<FormatArg> args) {
  Message message;
  const FormatArg* arg = args.begin();
  for (; *format != 0; ++format) {
    if (format[0] == '{' && format[1] == '}' && arg != args.end()) {
      message.add(*arg++);
      ++format;
    } else {
      message.add(*format);
    }
  }
  // A static program runs on the boot thread, and has no other.
  const bool has_thread = running().index != kBootThread;
  if (describe_location != nullptr) message.add({" (in ", describe_location(), has_thread ? ", " : ")"});
  if (has_thread)
    message.add({describe_location != nullptr ? "" : " (", "on thread ", running().name.data(), ")"});

  if (on_failure != nullptr) on_failure();
  os::exit(1);
}

void fail_access(uintptr_t address) {
  const bool is_in_program = address >= program_memory.begin && address < program_memory.end;
  fail("a load or store at {}, which is {}",
       {pointer_to(address), is_in_program ? "read-only or unmapped" : "unmapped"});
}

void violation(const char* rule) { fail("{}", {rule}); }

}  // namespace hexatile::sim::units

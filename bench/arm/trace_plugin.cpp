// A QEMU plugin for one-threaded AArch64 programs. For each stretch between two `hint #127`, it logs a line:
// the number of instructions executed, then in hex an evenly spaced sample of runs of them.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <deque>
#include <sstream>
#include <vector>

// Debian has no qemu-plugin.h. This is version 1 of its interface, from QEMU 7.2.
extern "C" {
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*callback)(uint64_t id, void* block));
void qemu_plugin_register_vcpu_tb_exec_cb(void* block, void (*callback)(unsigned cpu, void* data), int flags,
                                          void* data);
size_t qemu_plugin_tb_n_insns(const void* block);
void* qemu_plugin_tb_get_insn(const void* block, size_t index);
const void* qemu_plugin_insn_data(const void* instruction);
void qemu_plugin_outs(const char* text);
}

namespace {

constexpr uint32_t kMark = 0xD5032FFF;
constexpr uint64_t kRuns = 21;
constexpr uint64_t kRunInstructions = 700;

using Block = std::vector<uint32_t>;

struct Trace {
  std::deque<Block> translated;
  std::vector<const Block*> executed;
  bool is_on = false;
};

Trace& trace() {
  static Trace instance;
  return instance;
}

void report(const std::vector<const Block*>& executed) {
  uint64_t total = 0;
  for (const Block* block : executed) total += block->size();
  std::ostringstream line;
  line << total << std::hex;
  // Steps of the golden ratio's fraction spread the runs evenly, without falling in step with a loop.
  std::vector<uint64_t> starts;
  for (uint64_t run = 1; run <= kRuns; ++run) starts.push_back((run * 40503 % 65536) * total / 65536);
  std::ranges::sort(starts);
  uint64_t position = 0;
  uint64_t left = 0;
  auto next = starts.begin();
  for (const Block* block : executed) {
    for (const uint32_t word : *block) {
      for (; next != starts.end() && *next <= position; ++next) left += kRunInstructions;
      ++position;
      if (left == 0) continue;
      --left;
      line << ' ' << word;
    }
  }
  line << '\n';
  qemu_plugin_outs(line.str().c_str());
}

void on_block(unsigned /*cpu*/, void* block) {
  if (trace().is_on) trace().executed.push_back(static_cast<const Block*>(block));
}

void on_mark(unsigned /*cpu*/, void* /*block*/) {
  if (trace().is_on) report(trace().executed);
  trace().executed.clear();
  trace().is_on = !trace().is_on;
}

void on_translation(uint64_t /*id*/, void* block) {
  Block& words = trace().translated.emplace_back(qemu_plugin_tb_n_insns(block));
  for (size_t i = 0; i < words.size(); ++i)
    std::memcpy(&words[i], qemu_plugin_insn_data(qemu_plugin_tb_get_insn(block, i)), sizeof(uint32_t));
  qemu_plugin_register_vcpu_tb_exec_cb(block, std::ranges::count(words, kMark) != 0 ? on_mark : on_block, 0,
                                       &words);
}

}  // namespace

extern "C" {
[[gnu::visibility("default")]] int qemu_plugin_version = 1;

[[gnu::visibility("default")]] int qemu_plugin_install(uint64_t id, const void* /*info*/, int /*count*/,
                                                       char** /*arguments*/) {
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
  return 0;
}
}

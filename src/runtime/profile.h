#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "runtime/plan.h"
#include "wire/rpc.h"

// What each command took, and what was left to llama.cpp, for the whole process, when Settings::profile is
// set. For any thread.
namespace hexatile::runtime::profile {

struct Event {
  uint32_t graph;     // counts runs
  const char* op;     // ours
  std::string label;  // ggml's ops, and the name of the result
  wire::rpc::Sample sample;
  bool on_npu;
  uint64_t operand_bytes;  // the extents of all its tensors, whether or not it touched all of each

  // "HMX", "HVX" or "CPU".
  const char* unit() const;
};

// Graphs that would pass this many events are left out, with one warning.
inline constexpr size_t kMaxEvents = 1'000'000;

// One sample for each command.
void record(const Plan& plan, std::span<const wire::rpc::Sample> samples);
// An op that the device declined, so that llama.cpp's CPU backend runs it.
void record_fallback(const std::string& op, const std::string& tensor, const std::string& reason);
std::vector<Event> events();

// In the Trace Event format, which Perfetto opens.
Status write_trace(const std::string& path, const std::string& engine);

}  // namespace hexatile::runtime::profile

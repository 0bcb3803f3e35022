#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/status.h"
#include "host/plan.h"
#include "wire/rpc.h"

// What each command took on the NPU, for the whole process, when Settings::profile is set. For any thread.
namespace hexatile::host::npu::profile {

struct Event {
  uint32_t graph;     // counts runs
  const char* op;     // ours
  std::string label;  // ggml's ops, and the name of the result
  wire::rpc::Sample sample;

  // "HMX" or "HVX".
  const char* unit() const;
};

// Graphs that would pass this many events are left out, with one warning.
inline constexpr size_t kMaxEvents = 1'000'000;

// One sample for each command.
void record(const Plan& plan, std::span<const wire::rpc::Sample> samples);
std::vector<Event> events();

// In the Trace Event format, which Perfetto opens. Under the simulator the times are not a chip's.
Status write_trace(const std::string& path, const std::string& engine);
// Has that done when the process ends, since llama.cpp never closes a device.
void write_trace_at_exit(const std::string& path, const std::string& engine);

}  // namespace hexatile::host::npu::profile

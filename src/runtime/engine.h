#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "base/settings.h"
#include "base/status.h"
#include "runtime/plan.h"

namespace hexatile::runtime {

struct RunOptions {
  uint32_t cpu_threads = 1;
  bool is_reference = false;  // the CPU engine then runs at Precision::kHigh

  // The rest are hints for an NPU, which another engine ignores.

  // A longer plan that has the plan's commands from `first_command` on. The NPU loads it once for all its
  // parts.
  const Plan* whole = nullptr;
  uint32_t first_command = 0;
  // Called on the caller's thread once the NPU has been given the plan: again if it runs again after a fault,
  // and never if it does not start. It must not throw or use the engine.
  std::function<void()> while_waiting{};
};

// Where plans run: one ggml device. Thread-safe, and runs one plan at a time. It must outlive its buffers.
class Engine {
 public:
  virtual ~Engine() = default;

  // Names the engine in use, as in "CPU engine (AVX2)" or "Hexagon NPU (v75, HMX)".
  virtual std::string description() const = 0;
  // The name of the chip profile whose rates hold for this engine, or empty if timing it tells its speed.
  virtual std::string chip_profile() const { return {}; }
  // The target to plan for. run() also takes a plan for an earlier target, as after a fall-back.
  virtual device::Target target(const RunOptions& options) const = 0;

  // The buffer size limit that ggml is given. A single tensor may be larger.
  virtual size_t max_buffer_bytes() const = 0;
  // How much of its buffers the engine reaches without remapping. It shrinks if the system grants less.
  virtual uint64_t address_space_bytes() const { return UINT64_MAX; }
  virtual Result<std::unique_ptr<Buffer>> allocate(size_t bytes) = 0;

  // Returns when the results can be read.
  virtual Status run(const Plan& plan, const RunOptions& options) = 0;
};

// Opens the engine that the settings ask for.
Result<std::unique_ptr<Engine>> open_engine(const Settings& settings);

}  // namespace hexatile::runtime

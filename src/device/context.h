#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "base/precision.h"
#include "device/cache_tracker.h"
#include "device/dma_queue.h"
#include "device/stream.h"
#include "device/target.h"
#include "device/work_queue.h"
#include "kernels/kernels.h"
#include "wire/counters.h"
#include "wire/program.h"

namespace hexatile::device {

class HmxQueue;

// The state of one worker thread.
struct alignas(kVectorBytes) Worker {
  DmaQueue dma;
  wire::Counters counters;
  uint32_t index = 0;
  Stream stream;
};

// The threads, memory and kernels that an engine provides. They must outlive the Context.
struct Resources {
  Target target;
  const kernels::Kernels* kernels = nullptr;
  WorkQueue* queue = nullptr;      // started, with target.threads threads
  std::span<Worker> workers;       // one for each thread
  std::byte* scratch = nullptr;    // target.scratch_bytes
  std::byte* workspace = nullptr;  // target.workspace_bytes, 128-byte aligned
  HmxQueue* hmx = nullptr;         // started, if the target has either kind of HMX
  // Optional. Called by one thread at a time, many times a second, while work advances. If it returns false,
  // the run is cancelled.
  bool (*heartbeat)(void* argument) = nullptr;
  void* heartbeat_argument = nullptr;
  Precision precision = Precision::kAuto;  // for the CPU engine; on the NPU, the compiler chooses the kernels
};

// Where a program's tensors are.
struct Addresses {
  std::span<const wire::Memory> buffers;  // empty while planning and validating
  std::byte* values = nullptr;            // in VTCM
};

// An op's access to the engine's resources. It is too large for a stack, and is constant-initialised.
class Context {
 public:
  // Call it again whenever a resource changes, between runs.
  void attach(const Resources& resources);

  struct Run {
    wire::Program program;
    Addresses memory;
    Interval commands;  // the running one, and those left
  };

  // While a command runs, it has that command's division of VTCM.
  const Target& target() const { return resources_.target; }
  const Run& run() const { return run_; }
  uint32_t threads() const { return resources_.target.threads; }
  const kernels::Kernels& kernels() const { return *resources_.kernels; }
  Precision precision() const { return resources_.precision; }
  HmxQueue& hmx() const { return *resources_.hmx; }
  CacheTracker& cache() { return cache_; }
  Worker& main_worker() const { return resources_.workers[0]; }
  std::span<Worker> workers() const { return resources_.workers.first(threads()); }
  wire::Counters& counters() const { return main_worker().counters; }

  // An op's memory, by the offsets of its layout. Both start 2 KiB aligned on the NPU.
  template <class T = std::byte>
  T* scratch(uint32_t offset) const {
    return reinterpret_cast<T*>(op_scratch_ + offset);
  }
  template <class T = std::byte>
  T* workspace(uint32_t offset) const {
    return reinterpret_cast<T*>(resources_.workspace + offset);
  }

  // Calls body(Worker&) on every thread, and returns when all have.
  template <class Body>
  void parallel(Body&& body) {
    struct Call {
      std::remove_reference_t<Body>& body;
      Worker* workers;
    } call{body, resources_.workers.data()};
    is_parallel_ = true;
    resources_.queue->run(
        [](void* argument, uint32_t thread) {
          const Call& shared = *static_cast<const Call*>(argument);
          shared.body(shared.workers[thread]);
        },
        &call);
    is_parallel_ = false;
  }
  bool is_parallel() const { return is_parallel_; }

  // Long loops call this from any thread, every few milliseconds of work, so that the host sees progress.
  void report_progress();

  // Any thread may call it. The first failure is kept, and ends the run after this command.
  void fail(wire::Error error, const char* reason);

  // For the executor. Passing no program restores the engine's own target.
  void begin_run(const wire::Program& program, std::span<const wire::Memory> buffers, Interval commands);
  void begin_command(uint32_t index);
  wire::Outcome take_failure(uint32_t command);
  wire::Counters take_counters();

 private:
  Resources resources_;
  Run run_;
  std::byte* op_scratch_ = nullptr;
  bool is_parallel_ = false;
  CacheTracker cache_;
  uint32_t in_heartbeat_ = 0;
  uint32_t error_ = 0;
  const char* reason_ = nullptr;
};

}  // namespace hexatile::device

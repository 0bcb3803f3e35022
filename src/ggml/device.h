#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "ggml/abi.h"
#include "ggml/guard.h"
#include "runtime/engine.h"
#include "runtime/plan_cache.h"

namespace hexatile::plugin {

struct Translated;

// Where a tensor's memory is.
struct Allocation {
  runtime::TensorStore* store = nullptr;  // null if it is not on this device, or is in shards
  bool persistent = false;                // see compiler::BufferInfo
  std::span<const ggml_tensor> shards;    // each has the next run of rows of all its matrices
};

struct DeviceOptions {
  std::set<std::string_view> declined;  // the ops that --decline names
  bool profiled = false;
  std::string dump_path;
};

// One ggml device, such as HTP0. If its engine cannot be opened, it still exists and refuses to start. A
// plugin that offered no device would leave llama.cpp running on the CPU with no sign of the failure.
class Device {
 public:
  using EngineFactory = std::function<Result<std::unique_ptr<runtime::Engine>>()>;

  // `open` is called at the first use, so that a program that only prints its help never touches the NPU.
  Device(ggml_backend_reg_t registry, std::string name, EngineFactory open, DeviceOptions options = {});
  ~Device() { temporaries.reset(); }  // before the engine
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  static Device& of(ggml_backend_dev_t device) { return *static_cast<Device*>(device->context); }
  static Device& of(ggml_backend_buffer_type_t type) { return of(ggml_backend_buft_get_device(type)); }

  ggml_backend_dev_t handle() { return &handle_; }
  ggml_backend_buffer_type_t buffer_type() { return &buffer_type_; }
  const std::string& name() const { return name_; }
  const DeviceOptions& options() const { return options_; }
  const char* description() noexcept;

  // Null if it could not be opened.
  runtime::Engine* engine();
  // The same, but logs why there is none.
  runtime::Engine* engine_or_log();
  // Ends the engine's session and threads, unless a buffer or a backend is still alive.
  void close_if_idle();

  void log_once(const std::string& line);

  Allocation allocation_of(const ggml_tensor* tensor) const;

  // Whether the device can run a node, or why not. The engine must be open.
  Status check_node(const ggml_tensor& node) const;
  Status check_nodes(std::span<const Translated> nodes, bool places_weight = false) const;
  // Looks through the whole graph that `split` belongs to for nodes that the device declines. It warns of
  // declined weights, records the nodes in the profile, and sets has_foreign_writers().
  void note_declined_nodes(const ggml_cgraph& split);
  // Whether a graph has had a declined op that works in place. ggml's CPU backend then stores straight into
  // our buffers, with no call to the plugin.
  bool has_foreign_writers() const { return has_foreign_writers_; }

  // Runs the body of a callback that has no way to report a failure, under the mutex. After an exception the
  // buffers' contents are unknown, so every later graph fails.
  template <class Body>
  void run_or_fail(Body&& body) noexcept {
    try {
      const std::scoped_lock lock(mutex);
      body();
    } catch (...) {
      log_exception();
      has_failed_ = true;
    }
  }
  bool has_failed() const { return has_failed_; }

  // Guards the plans, the count of users, and the layout and contents of every buffer.
  std::mutex mutex;
  runtime::PlanCache plans;
  // For the values between the nodes that one of ggml's becomes. It grows when a graph needs more.
  std::unique_ptr<runtime::TensorStore> temporaries;
  int users = 0;
  // Called when a buffer has been freed.
  std::function<void()> after_free = [] {};

 private:
  bool fits_one_buffer(size_t bytes) const;

  ggml_backend_device handle_;
  ggml_backend_buffer_type buffer_type_;
  std::string name_;
  EngineFactory open_;
  std::once_flag opened_;
  Status failure_;
  std::unique_ptr<runtime::Engine> engine_;
  const DeviceOptions options_;

  std::atomic<bool> has_foreign_writers_ = false;
  std::atomic<bool> has_failed_ = false;

  // Memoised bounds on a constant: the largest buffer that the driver allocates.
  mutable std::atomic<size_t> largest_granted_ = 0;
  mutable std::atomic<size_t> smallest_refused_ = SIZE_MAX;

  std::mutex text_mutex_;
  std::set<std::string> descriptions_;  // ggml keeps the pointers
  std::set<std::string> logged_;
};

// buffer.cpp
BufferTypeTable buffer_type_table();
Result<ggml_backend_buffer_t> allocate_whole(Device& device, size_t size);

// spanning_buffer.cpp
ggml_backend_buffer_t make_spanning_buffer(Device& device, size_t size);
std::span<const ggml_tensor> shards_in(ggml_backend_buffer_t buffer);  // none if it is of another kind
// Gives memory to the tensor of a spanning buffer, in multiples of `row_step` rows. It keeps the memory of
// the buffer's previous tensor where that is enough.
Status split_into_shards(const ggml_tensor& tensor, size_t row_step);

// logits.cpp
// Whether this is the output layer's product, or an elementwise op on it.
bool is_logits(const ggml_tensor& tensor);
// Before ggml allocates a graph: puts its logits in this spanning buffer, where that is safe.
void place_logits(const ggml_cgraph& split, ggml_backend_buffer_t logits);
// Before the graph runs, without the device's mutex.
Status allocate_logits(const ggml_cgraph& split, ggml_backend_buffer_t logits);

// backend.cpp
ggml_backend_t open_backend(ggml_backend_dev_t device, const char* params);
void optimise(ggml_backend_t backend, ggml_cgraph* graph);
void set_thread_count(ggml_backend_t backend, int threads);

}  // namespace hexatile::plugin

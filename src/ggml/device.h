#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "ggml/abi.h"
#include "runtime/engine.h"
#include "runtime/plan_cache.h"

namespace hexatile::plugin {

// One ggml device, such as HTP0. Without an engine it still exists, and refuses to start: a plugin that
// offered nothing would leave llama.cpp running on the CPU as if all were well.
class Device {
 public:
  using EngineFactory = std::function<Result<std::unique_ptr<runtime::Engine>>()>;

  // `open` is called at the first use, so that a program that only prints its help never touches the NPU.
  Device(ggml_backend_reg_t registry, std::string name, EngineFactory open,
         std::set<std::string_view> declined = {});
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  static Device& of(ggml_backend_dev_t device) { return *static_cast<Device*>(device->context); }

  ggml_backend_dev_t handle() { return &handle_; }
  ggml_backend_buffer_type_t buffer_type() { return &buffer_type_; }
  const std::string& name() const { return name_; }
  const char* description();

  // Null if it could not be opened.
  runtime::Engine* engine();
  // The same, but says why there is none.
  runtime::Engine* engine_or_complain();
  // Ends the engine's session and threads, unless a buffer or a backend is still alive.
  void close_if_idle();

  void say_once(const std::string& line);

  bool supports(const ggml_tensor& node);
  // Whether it has declined an op that works in place. ggml then has its CPU backend store straight into our
  // memory, and tells no one.
  bool has_foreign_writers() const { return has_foreign_writers_; }

  // Guards the plans, the count of users, and the layout and contents of every buffer.
  std::mutex mutex;
  runtime::PlanCache plans;
  int users = 0;
  // Called when a buffer has been freed.
  std::function<void()> after_free = [] {};

 private:
  bool fits_one_buffer(size_t bytes);

  ggml_backend_device handle_;
  ggml_backend_buffer_type buffer_type_;
  std::string name_;
  EngineFactory open_;
  std::once_flag opened_;
  Status failure_;
  std::unique_ptr<runtime::Engine> engine_;

  std::set<std::string_view> declined_;  // ops, by the user's wish

  std::atomic<bool> has_foreign_writers_ = false;

  std::atomic<size_t> largest_granted_ = 0;
  std::atomic<size_t> smallest_refused_ = SIZE_MAX;

  std::mutex text_mutex_;
  std::set<std::string> descriptions_;  // ggml keeps the pointers
  std::set<std::string> said_;
};

// buffer.cpp
BufferTypeTable buffer_type_table();
Result<ggml_backend_buffer_t> allocate_whole(Device& device, size_t size);
runtime::Home home_of(const ggml_tensor* tensor, Device& device);

// spanning_buffer.cpp
ggml_backend_buffer_t make_spanning_buffer(Device& device, size_t size);
std::span<const ggml_tensor> pieces_in(ggml_backend_buffer_t buffer);  // none if it is of another kind

// backend.cpp
ggml_backend_t open_backend(ggml_backend_dev_t device, const char* params);
void optimise(ggml_backend_t backend, ggml_cgraph* graph);
void set_thread_count(ggml_backend_t backend, int threads);

}  // namespace hexatile::plugin

// The plugin's entry point: it checks the host's ggml, and opens the devices.
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <string_view>
#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "ggml/device.h"
#include "ggml/translate.h"
#include "runtime/hybrid/hybrid_engine.h"
#include "runtime/profile.h"
#include "runtime/stats.h"

#ifdef _WIN32
#include <windows.h>
#define HEXATILE_EXPORT __declspec(dllexport)
#else
#include <dlfcn.h>
#define HEXATILE_EXPORT __attribute__((visibility("default")))
#endif

namespace hexatile::plugin {
namespace {

Status check_host_version() {
  const std::string built_for = fmt::format("{}.{}", HEXATILE_GGML_MAJOR, HEXATILE_GGML_MINOR);
  const std::string_view running = ggml_version();
  // Ops have been renumbered without a change of version.
  if (running.starts_with(built_for + ".") && ggml_op_name(GGML_OP_GLU) == std::string_view("GLU")) return {};
  return Status::error(
      "this plugin was built for ggml {}, but the program uses ggml {}. Build it for that one with: "
      "make plugin GGML_PREFIX=<where that ggml is installed> BUILD=<folder>",
      built_for, running);
}

// The list of devices is in libggml, which the plugin does not link.
bool is_name_taken(const char* name) {
#ifdef _WIN32
  void* const symbol =
      reinterpret_cast<void*>(GetProcAddress(GetModuleHandleA("ggml.dll"), "ggml_backend_dev_by_name"));
#else
  void* const symbol = dlsym(RTLD_DEFAULT, "ggml_backend_dev_by_name");
#endif
  return symbol != nullptr && reinterpret_cast<decltype(&ggml_backend_dev_by_name)>(symbol)(name) != nullptr;
}

// llama.cpp prints generated text through a logging thread, and exits without waiting for it. On a busy
// machine the answer would be cut short.
void flush_llama_log() {
#ifndef _WIN32
  const auto log = reinterpret_cast<void* (*)()>(dlsym(RTLD_DEFAULT, "_Z15common_log_mainv"));
  const auto flush =
      reinterpret_cast<void (*)(void*)>(dlsym(RTLD_DEFAULT, "_Z16common_log_flushP10common_log"));
  if (log != nullptr && flush != nullptr) flush(log());
#endif
}

Result<std::set<std::string_view>> find_ops(std::string_view list) {
  const std::vector<std::string_view> known = translated_ops();
  std::set<std::string_view> ops;
  while (!list.empty()) {
    const std::string_view word = list.substr(0, list.find(','));
    list.remove_prefix(std::min(word.size() + 1, list.size()));
    const auto found = std::ranges::find(known, lower_case(trimmed(word)), lower_case);
    if (found == known.end())
      return Status::error("HEXATILE_DECLINE: '{}' is not valid: use {}", word, fmt::join(known, ", "));
    ops.insert(*found);
  }
  return ops;
}

void* get_proc_address(ggml_backend_reg_t /*registry*/, const char* name) {
  return std::string_view(name) == "ggml_backend_set_n_threads" ? reinterpret_cast<void*>(set_thread_count)
                                                                : nullptr;
}

class Registry {
 public:
  // Never destroyed: a program may free its models from its own static destructors.
  static Registry& instance() {
    static auto* const registry = new Registry;
    return *registry;
  }

  ggml_backend_reg_t handle() { return &handle_; }

 private:
  Registry() {
    const bool taken = is_name_taken("HTP0");
    if (taken)
      warn(
          "llama.cpp's own Hexagon backend has the name HTP0, so ours is HXT0: select it with --device HXT0");
    prefix_ = taken ? "HXT" : "HTP";
    const Result<Settings> settings = settings_from_environment();
    const auto declined = settings.ok() ? find_ops(settings->decline) : settings.status();
    if (!declined.ok()) {
      add_device([failure = declined.status()] { return failure; });
      return;
    }
    options_ = {*declined, !settings->profile.empty(), settings->dump_plan};
    settings_ = *settings;
    add_devices();
    // A signal is the only way to end llama.cpp's RPC server, so its counters cannot wait for the exit.
    for (Device& device : devices_) device.after_free = [this] { write_stats(); };
    std::atexit(guarded<at_exit>);
  }

  void add_device(Device::EngineFactory open) {
    devices_.emplace_back(&handle_, fmt::format("{}{}", prefix_, devices_.size()), std::move(open), options_);
  }

  Result<std::unique_ptr<runtime::Engine>> open_engine(const Settings& settings) const {
    Result<std::unique_ptr<runtime::Engine>> engine = runtime::open_engine(settings);
    // Exit handlers run in reverse, and this one must precede the static destructors of the driver.
    std::atexit(guarded<at_exit>);
    if (!engine.ok() || settings_.compute == Compute::kNpu || !(*engine)->target({}).is_npu()) return engine;
    return runtime::hybrid::add_cpu_engine(std::move(*engine), settings_);
  }

  void add_devices() {
    add_device([this] { return open_engine(settings_); });
    // ggml asks for the number of devices at once, and only opening tells how many sessions are granted.
    const runtime::Engine* first = settings_.sessions > 1 ? devices_.front().engine() : nullptr;
    if (first == nullptr || !first->target({}).is_npu()) return;
    Settings settings = settings_;
    settings.compute = Compute::kNpu;  // further sessions must not fall back to the CPU engine
    while (devices_.size() < settings.sessions) {
      Result<std::unique_ptr<runtime::Engine>> engine = open_engine(settings);
      if (!engine.ok()) {
        return warn("going on with {} of {} sessions: {}", devices_.size(), settings.sessions,
                    engine.status().message());
      }
      add_device([&engine] { return std::move(engine); });
      devices_.back().engine();
    }
  }

  void report(const Status& written) {
    if (!written.ok()) devices_.front().log_once(written.message());
  }

  void write_stats() {
    if (!settings_.stats.empty()) report(runtime::stats::write(settings_.stats));
  }

  static void at_exit() { instance().finish(); }

  void finish() {
    if (std::exchange(is_finished_, true)) return;
    flush_llama_log();
    if (!settings_.profile.empty())
      report(runtime::profile::write_trace(settings_.profile, devices_.front().description()));
    for (Device& device : devices_) device.close_if_idle();
    write_stats();
  }

  ggml_backend_reg handle_ = {
      .api_version = kApiVersion,
      .table = {
          .get_name = [](ggml_backend_reg_t) { return "Hexatile"; },
          .get_device_count = [](ggml_backend_reg_t) { return instance().devices_.size(); },
          .get_device = [](ggml_backend_reg_t, size_t index) { return instance().devices_[index].handle(); },
          .get_proc_address = get_proc_address}};
  std::string_view prefix_;
  std::deque<Device> devices_;
  Settings settings_;
  bool is_finished_ = false;
  DeviceOptions options_;
};

ggml_backend_reg_t open_registry() {
  const Status compatible = check_host_version();
  if (compatible.ok()) return Registry::instance().handle();
  log_line(compatible.message());
  return nullptr;
}

}  // namespace
}  // namespace hexatile::plugin

extern "C" HEXATILE_EXPORT ggml_backend_reg_t ggml_backend_init() {
  return hexatile::plugin::guarded<hexatile::plugin::open_registry>();
}

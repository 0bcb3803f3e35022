#pragma once

#include <dlfcn.h>
#include <ggml-backend.h>

#include <array>
#include <filesystem>
#include <span>

#include "base/status.h"
#include "fastrpc/extension.h"

// For benchmarks that run this build's plugin on the emulator.
namespace hexatile::bench {

inline Result<ggml_backend_dev_t> load_plugin() {
  const auto plugin =
      std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../lib/libggml-hexatile.so";
  ggml_backend_reg_t backend = ggml_backend_load(plugin.c_str());
  if (backend == nullptr) return Status::error("cannot load {}", plugin.string());
  return ggml_backend_reg_dev_get(backend, 0);
}

// The modelled time of all model work so far. Zero on any engine but the emulator.
inline uint64_t clock_microseconds() {
  void* simulator = dlopen("libhexatile-sim.so", RTLD_NOW | RTLD_NOLOAD);
  if (simulator == nullptr) return 0;
  std::array<fastrpc::Counter, 16> counters{};
  const auto extension =
      reinterpret_cast<const fastrpc::Extension* (*)()>(dlsym(simulator, fastrpc::kExtensionSymbol));
  for (const fastrpc::Counter& each :
       std::span(counters.data(), extension()->read_counters(counters.data(), counters.size()))) {
    if (each.name == std::string_view("clock.microseconds")) return each.value;
  }
  return 0;
}

}  // namespace hexatile::bench

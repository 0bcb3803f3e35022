// Stands in for llama.cpp's own Hexagon backend. It takes the name HTP0, and ends a program that uses it.
#include <cstdlib>

#include "ggml/abi.h"

namespace {

constexpr int kUsedExitCode = 77;

template <class Result, class... Arguments>
Result quit(Arguments... /*unused*/) {
  std::_Exit(kUsedExitCode);
}

ggml_backend_reg_t registry();

ggml_backend_dev_t device() {
  static ggml_backend_buffer_type buffer_type = hexatile::plugin::make_buffer_type(
      {.get_name = [](ggml_backend_buffer_type_t) { return "HTP0"; }, .alloc_buffer = quit}, nullptr);
  static ggml_backend_device handle = {
      .table = {
          .get_name = [](ggml_backend_dev_t) { return "HTP0"; },
          .get_description = [](ggml_backend_dev_t) { return "Hexagon"; },
          .get_memory = [](ggml_backend_dev_t, size_t* free, size_t* total) { *free = *total = 1 << 30; },
          .get_type = [](ggml_backend_dev_t) { return GGML_BACKEND_DEVICE_TYPE_GPU; },
          .get_props = [](ggml_backend_dev_t, ggml_backend_dev_props* props) { props->name = "HTP0"; },
          .init_backend = quit,
          .get_buffer_type = [](ggml_backend_dev_t) { return &buffer_type; },
          .supports_op = quit,
          .supports_buft = quit},
      .registry = registry()};
  return &handle;
}

ggml_backend_reg_t registry() {
  static ggml_backend_reg handle = {
      .api_version = hexatile::plugin::api_version(),
      .table = {.get_name = [](ggml_backend_reg_t) { return "HTP"; },
                .get_device_count = [](ggml_backend_reg_t) -> size_t { return 1; },
                .get_device = [](ggml_backend_reg_t, size_t) { return device(); }}};
  return &handle;
}

}  // namespace

extern "C" int ggml_backend_score() { return 1; }
extern "C" ggml_backend_reg_t ggml_backend_init() { return registry(); }

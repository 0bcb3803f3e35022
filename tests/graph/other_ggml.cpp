// Preloaded, this makes the host look like another ggml: OTHER_GGML_VERSION is its version, and
// OTHER_GGML_CHANGE names what differs in it.
#include <dlfcn.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>
#include <utility>

namespace {

bool has_change(std::string_view name) {
  const char* change = std::getenv("OTHER_GGML_CHANGE");
  return change != nullptr && change == name;
}

template <class Function>
Function* real(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

#define REAL(name) real(name, #name)

extern "C" {

const char* ggml_version() {
  const char* version = std::getenv("OTHER_GGML_VERSION");
  return version != nullptr ? version : REAL(ggml_version)();
}

// llama.cpp's own Hexagon backend is HTP0.
const void* ggml_backend_dev_by_name(const char* name) {
  return has_change("name") ? name : REAL(ggml_backend_dev_by_name)(name);
}

const void* ggml_backend_reg_by_name(const char* name) {
  static const int api_version = 9;
  return has_change("api") ? &api_version : REAL(ggml_backend_reg_by_name)(name);
}

// The backend's table has one more entry.
void* ggml_backend_get_device(void** backend) {
  return REAL(ggml_backend_get_device)(backend + (has_change("backend") ? 1 : 0));
}

// An entry was inserted in the buffer's table.
void ggml_backend_buffer_clear(void (**buffer)(void*, uint8_t), uint8_t value) {
  constexpr size_t kClear = 9;
  has_change("buffer") ? buffer[kClear + 1](static_cast<void*>(buffer), value)
                       : REAL(ggml_backend_buffer_clear)(buffer, value);
}

size_t ggml_tensor_overhead() { return REAL(ggml_tensor_overhead)() + (has_change("tensor") ? 16 : 0); }

// A graph's counts are in another order.
void ggml_build_forward_expand(int* graph, void* tensor) {
  REAL(ggml_build_forward_expand)(graph, tensor);
  if (has_change("graph")) std::swap(graph[1], graph[2]);
}
}

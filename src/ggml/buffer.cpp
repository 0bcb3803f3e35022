#include "base/log.h"
#include "ggml/device.h"
#include "ggml/translate.h"

namespace hexatile::plugin {
namespace {

runtime::TensorStore& store_of(ggml_backend_buffer_t buffer) {
  return *static_cast<runtime::TensorStore*>(fields_of(buffer).context);
}

size_t offset_of(ggml_backend_buffer_t buffer, const ggml_tensor* tensor) {
  return static_cast<std::byte*>(tensor->data) - store_of(buffer).buffer().data();
}

void free_buffer(ggml_backend_buffer_t buffer) {
  Device& device = Device::of(fields_of(buffer).type);
  device.run_or_fail([&] {
    device.plans.clear();
    device.temporaries.reset();
    delete &store_of(buffer);
    --device.users;
    device.after_free();
  });
}

void memset_tensor(ggml_backend_buffer_t buffer, ggml_tensor* tensor, uint8_t value, size_t offset,
                   size_t size) {
  Device::of(fields_of(buffer).type).run_or_fail([&] {
    store_of(buffer).fill(offset_of(buffer, tensor) + offset, size, std::byte{value});
  });
}

// Weights are tiled and checked as they are loaded, with no extra copy. This callback cannot fail, so bad
// weights fail the first graph instead.
void set_tensor(ggml_backend_buffer_t buffer, ggml_tensor* tensor, const void* data, size_t offset,
                size_t size) {
  Device& device = Device::of(fields_of(buffer).type);
  device.run_or_fail([&] {
    runtime::TensorStore& store = store_of(buffer);
    const size_t start = offset_of(buffer, tensor);
    std::optional<runtime::Matrices> matrices;
    if (fields_of(buffer).usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS && tensor->view_src == nullptr) {
      if (const Result<wire::Tensor> weights = describe_storage(*tensor);
          weights.ok() && weights->is_contiguous()) {
        matrices = runtime::Matrices::of(*weights);
        matrices->offset = start;
        if (store.tile(*matrices, size != ggml_nbytes(tensor))) device.plans.clear();
      }
    }
    if (size == ggml_nbytes(tensor)) store.invalid_weights.erase(start);
    // A single number may be an infinite bound, as for a clamp.
    const bool is_checked = matrices && ggml_nelements(tensor) > 1;
    if (!store.write(start + offset, {static_cast<const std::byte*>(data), size},
                     is_checked ? &*matrices : nullptr)) {
      store.invalid_weights[start] = tensor->name;
      device.plans.clear();
    }
  });
}

void get_tensor(ggml_backend_buffer_t buffer, const ggml_tensor* tensor, void* data, size_t offset,
                size_t size) {
  Device::of(fields_of(buffer).type).run_or_fail([&] {
    store_of(buffer).read(offset_of(buffer, tensor) + offset, {static_cast<std::byte*>(data), size});
  });
}

void clear(ggml_backend_buffer_t buffer, uint8_t value) {
  Device::of(fields_of(buffer).type).run_or_fail([&] {
    store_of(buffer).fill(0, fields_of(buffer).size, std::byte{value});
  });
}

constexpr BufferTable kBufferTable = {
    .free_buffer = free_buffer,
    .get_base = [](ggml_backend_buffer_t buffer) -> void* { return store_of(buffer).buffer().data(); },
    .memset_tensor = memset_tensor,
    .set_tensor = set_tensor,
    .get_tensor = get_tensor,
    .clear = clear,
};

ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type, size_t size) {
  Device& device = Device::of(type);
  const runtime::Engine* engine = device.engine_or_log();
  if (engine == nullptr) return nullptr;
  const Result<ggml_backend_buffer_t> buffer = allocate_whole(device, size);
  if (buffer.ok()) return *buffer;
  // ggml exceeds get_max_size() only for a buffer that holds a single tensor.
  if (size > engine->max_buffer_bytes() && size <= UINT32_MAX) return make_spanning_buffer(device, size);
  warn("{}: {}", device.name(), buffer.status().message());
  return nullptr;
}

size_t get_max_size(ggml_backend_buffer_type_t type) {
  const runtime::Engine* engine = Device::of(type).engine();
  return engine != nullptr ? engine->max_buffer_bytes() : SIZE_MAX;
}

}  // namespace

Result<ggml_backend_buffer_t> allocate_whole(Device& device, size_t size) {
  Result<std::unique_ptr<runtime::Buffer>> buffer = device.engine()->allocate(size);
  if (!buffer.ok()) return buffer.status();
  const std::scoped_lock lock(device.mutex);
  ++device.users;
  return ggml_backend_buffer_init(device.buffer_type(), kBufferTable,
                                  new runtime::TensorStore(std::move(*buffer)), size);
}

BufferTypeTable buffer_type_table() {
  return {.get_name = [](ggml_backend_buffer_type_t type) { return Device::of(type).name().c_str(); },
          .alloc_buffer = guarded<alloc_buffer>,
          .get_alignment = [](ggml_backend_buffer_type_t) -> size_t { return kVectorBytes; },
          .get_max_size = guarded<get_max_size, SIZE_MAX>};
}

Allocation Device::allocation_of(const ggml_tensor* tensor) const {
  ggml_backend_buffer_t buffer = root_of(tensor)->buffer;
  if (buffer == nullptr || fields_of(buffer).type != &buffer_type_) return {};
  if (!has_table(buffer, kBufferTable)) return {.shards = shards_in(buffer)};
  return {&store_of(buffer), fields_of(buffer).usage != GGML_BACKEND_BUFFER_USAGE_COMPUTE};
}

}  // namespace hexatile::plugin

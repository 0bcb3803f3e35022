// The buffer of one tensor that is too large for the driver to allocate, or whose size is not yet known. Once
// its shape is known, its rows are split into shards, each in an ordinary buffer.
#include <ggml-cpp.h>

#include <algorithm>

#include "base/log.h"
#include "ggml/device.h"
#include "tiles/tiles.h"

namespace hexatile::plugin {
namespace {

struct ShardedTensor {
  std::vector<ggml_backend_buffer_ptr> buffers;
  std::vector<ggml_tensor> shards;  // each has a run of rows of every matrix

  static ShardedTensor& of(ggml_backend_buffer_t buffer) {
    return *static_cast<ShardedTensor*>(fields_of(buffer).context);
  }
};

// ggml needs a base address for its offsets, and never dereferences that of a device's buffer.
constexpr uintptr_t kBase = 4096;

Status split_weights(const ggml_tensor& tensor) {
  if (!ShardedTensor::of(tensor.buffer).shards.empty() ||
      fields_of(tensor.buffer).usage == GGML_BACKEND_BUFFER_USAGE_COMPUTE)
    return Status::error("use a smaller batch");
  if (std::string_view(tensor.name).starts_with("cache_")) return Status::error("use a shorter context");
  if (!ggml_is_contiguous(&tensor) || reinterpret_cast<uintptr_t>(tensor.data) != kBase)
    return Status::error("it is not a whole matrix");
  return split_into_shards(tensor, tiles::kPanelRows);
}

ggml_status init_tensor(ggml_backend_buffer_t buffer, ggml_tensor* tensor) {
  if (tensor->view_src != nullptr) return GGML_STATUS_SUCCESS;
  const Status status = split_weights(*tensor);
  if (status.ok()) return GGML_STATUS_SUCCESS;
  warn("{}: cannot allocate {} MiB for {}: {}", Device::of(fields_of(buffer).type).name(),
       ceil_div<size_t>(fields_of(buffer).size, kMiB), tensor->name, status.message());
  return GGML_STATUS_ALLOC_FAILED;
}

// Calls visit(shard, offset in it, offset in the range, bytes) for each part of a range of the tensor.
template <class Visit>
void for_each_part(ggml_backend_buffer_t buffer, const ggml_tensor* tensor, size_t offset, size_t size,
                   Visit visit) {
  std::vector<ggml_tensor>& shards = ShardedTensor::of(buffer).shards;
  if (shards.empty()) return;
  const size_t begin = reinterpret_cast<uintptr_t>(tensor->data) - kBase + offset;
  size_t position = 0;
  for (int64_t matrix = 0; matrix < shards[0].ne[2] * shards[0].ne[3]; ++matrix) {
    for (ggml_tensor& shard : shards) {
      const size_t from = std::max(begin, position);
      const size_t to = std::min(begin + size, position + shard.nb[2]);
      if (from < to) visit(shard, matrix * shard.nb[2] + from - position, from - begin, to - from);
      position += shard.nb[2];
    }
  }
}

void set_tensor(ggml_backend_buffer_t buffer, ggml_tensor* tensor, const void* data, size_t offset,
                size_t size) {
  for_each_part(buffer, tensor, offset, size, [&](ggml_tensor& shard, size_t at, size_t from, size_t bytes) {
    fields_of(shard.buffer).usage = fields_of(buffer).usage;
    ggml_backend_tensor_set(&shard, static_cast<const std::byte*>(data) + from, at, bytes);
  });
}

void get_tensor(ggml_backend_buffer_t buffer, const ggml_tensor* tensor, void* data, size_t offset,
                size_t size) {
  for_each_part(buffer, tensor, offset, size, [&](ggml_tensor& shard, size_t at, size_t to, size_t bytes) {
    ggml_backend_tensor_get(&shard, static_cast<std::byte*>(data) + to, at, bytes);
  });
}

void memset_tensor(ggml_backend_buffer_t buffer, ggml_tensor* tensor, uint8_t value, size_t offset,
                   size_t size) {
  for_each_part(buffer, tensor, offset, size, [&](ggml_tensor& shard, size_t at, size_t, size_t bytes) {
    ggml_backend_tensor_memset(&shard, value, at, bytes);
  });
}

void clear(ggml_backend_buffer_t buffer, uint8_t value) {
  for (const ggml_backend_buffer_ptr& part : ShardedTensor::of(buffer).buffers)
    ggml_backend_buffer_clear(part.get(), value);
}

void free_buffer(ggml_backend_buffer_t buffer) { delete &ShardedTensor::of(buffer); }

constexpr BufferTable kTable = {
    .free_buffer = free_buffer,
    .get_base = [](ggml_backend_buffer_t) { return reinterpret_cast<void*>(kBase); },
    .init_tensor = guarded<init_tensor, GGML_STATUS_ALLOC_FAILED>,
    .memset_tensor = memset_tensor,
    .set_tensor = set_tensor,
    .get_tensor = get_tensor,
    .clear = clear,
};

}  // namespace

ggml_backend_buffer_t make_spanning_buffer(Device& device, size_t size) {
  return ggml_backend_buffer_init(device.buffer_type(), kTable, new ShardedTensor, size);
}

Status split_into_shards(const ggml_tensor& tensor, size_t row_step) {
  Device& device = Device::of(fields_of(tensor.buffer).type);
  const size_t row_bytes = ggml_nbytes(&tensor) / tensor.ne[1];
  const size_t max_steps = std::max<size_t>(device.engine()->max_buffer_bytes() / row_bytes / row_step, 1);
  const size_t steps = ceil_div<size_t>(tensor.ne[1], row_step);
  const auto rows = static_cast<int64_t>(ceil_div(steps, ceil_div(steps, max_steps)) * row_step);

  auto& [buffers, shards] = ShardedTensor::of(tensor.buffer);
  shards.clear();
  for (int64_t first = 0; first < tensor.ne[1]; first += rows) {
    ggml_tensor shard = tensor;
    shard.ne[1] = std::min(rows, tensor.ne[1] - first);
    for (size_t axis = 2; axis < GGML_MAX_DIMS; ++axis)
      shard.nb[axis] = shard.nb[axis - 1] * shard.ne[axis - 1];
    ggml_backend_buffer_ptr& memory =
        shards.size() < buffers.size() ? buffers[shards.size()] : buffers.emplace_back();
    if (memory == nullptr || fields_of(memory.get()).size < ggml_nbytes(&shard)) {
      memory.reset();
      const Result<ggml_backend_buffer_t> buffer =
          allocate_whole(device, round_up<size_t>(shard.ne[1], row_step) * row_bytes);
      if (!buffer.ok()) {
        ShardedTensor::of(tensor.buffer) = {};
        return buffer.status();
      }
      memory.reset(*buffer);
      fields_of(memory.get()).usage = fields_of(tensor.buffer).usage;
    }
    shard.buffer = memory.get();
    shard.data = ggml_backend_buffer_get_base(shard.buffer);
    shards.push_back(shard);
  }
  return {};
}

std::span<const ggml_tensor> shards_in(ggml_backend_buffer_t buffer) {
  if (!has_table(buffer, kTable)) return {};
  return ShardedTensor::of(buffer).shards;
}

}  // namespace hexatile::plugin

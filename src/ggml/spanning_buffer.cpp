// The buffer of one tensor that the driver will not allocate whole. Its rows are dealt out to ordinary
// buffers, once the tensor's shape is known.
#include <ggml-cpp.h>

#include <algorithm>

#include "base/log.h"
#include "ggml/device.h"
#include "tiles/tiles.h"

namespace hexatile::plugin {
namespace {

struct Span {
  std::vector<ggml_backend_buffer_ptr> buffers;
  std::vector<ggml_tensor> pieces;  // each has a run of rows of every matrix

  static Span& of(ggml_backend_buffer_t buffer) { return *static_cast<Span*>(buffer->context); }
};

// ggml needs an address to count from, and never looks behind that of a device.
constexpr uintptr_t kBase = 4096;

Result<Span> deal_out(Device& device, const ggml_tensor& tensor) {
  if (std::string_view(tensor.name).starts_with("cache_")) return Status::error("use a shorter context");
  if (!ggml_is_contiguous(&tensor) || reinterpret_cast<uintptr_t>(tensor.data) != kBase)
    return Status::error("it is not a whole matrix");
  const size_t row_bytes = ggml_nbytes(&tensor) / tensor.ne[1];
  const size_t most_panels =
      std::max<size_t>(device.engine()->max_buffer_bytes() / row_bytes / tiles::kPanelRows, 1);
  const size_t panels = ceil_div<size_t>(tensor.ne[1], tiles::kPanelRows);
  const auto rows = static_cast<int64_t>(ceil_div(panels, ceil_div(panels, most_panels)) * tiles::kPanelRows);

  Span span;
  for (int64_t first = 0; first < tensor.ne[1]; first += rows) {
    ggml_tensor& piece = span.pieces.emplace_back(tensor);
    piece.ne[1] = std::min(rows, tensor.ne[1] - first);
    for (size_t axis = 2; axis < GGML_MAX_DIMS; ++axis)
      piece.nb[axis] = piece.nb[axis - 1] * piece.ne[axis - 1];
    const Result<ggml_backend_buffer_t> buffer = allocate_whole(device, ggml_nbytes(&piece));
    if (!buffer.ok()) return buffer.status();
    piece.buffer = span.buffers.emplace_back(*buffer).get();
    piece.data = ggml_backend_buffer_get_base(piece.buffer);
  }
  return span;
}

ggml_status init_tensor(ggml_backend_buffer_t buffer, ggml_tensor* tensor) {
  if (tensor->view_src != nullptr) return GGML_STATUS_SUCCESS;
  Device& device = Device::of(buffer->type->device);
  const bool is_vacant =
      Span::of(buffer).pieces.empty() && buffer->usage != GGML_BACKEND_BUFFER_USAGE_COMPUTE;
  Result<Span> span = is_vacant ? deal_out(device, *tensor) : Status::error("use a smaller batch");
  if (!span.ok()) {
    warn("{}: cannot allocate {} MiB for {}: {}", device.name(), ceil_div<size_t>(buffer->size, kMiB),
         tensor->name, span.status().message());
    return GGML_STATUS_ALLOC_FAILED;
  }
  Span::of(buffer) = std::move(*span);
  return GGML_STATUS_SUCCESS;
}

// Calls visit(piece, offset in it, offset in the range, bytes) for each part of a range of the tensor.
template <class Visit>
void for_each_part(ggml_backend_buffer_t buffer, const ggml_tensor* tensor, size_t offset, size_t size,
                   Visit visit) {
  std::vector<ggml_tensor>& pieces = Span::of(buffer).pieces;
  if (pieces.empty()) return;
  const size_t begin = reinterpret_cast<uintptr_t>(tensor->data) - kBase + offset;
  size_t position = 0;
  for (int64_t matrix = 0; matrix < pieces[0].ne[2] * pieces[0].ne[3]; ++matrix) {
    for (ggml_tensor& piece : pieces) {
      const size_t from = std::max(begin, position);
      const size_t to = std::min(begin + size, position + piece.nb[2]);
      if (from < to) visit(piece, matrix * piece.nb[2] + from - position, from - begin, to - from);
      position += piece.nb[2];
    }
  }
}

void set_tensor(ggml_backend_buffer_t buffer, ggml_tensor* tensor, const void* data, size_t offset,
                size_t size) {
  for_each_part(buffer, tensor, offset, size, [&](ggml_tensor& piece, size_t at, size_t from, size_t bytes) {
    piece.buffer->usage = buffer->usage;
    ggml_backend_tensor_set(&piece, static_cast<const std::byte*>(data) + from, at, bytes);
  });
}

void get_tensor(ggml_backend_buffer_t buffer, const ggml_tensor* tensor, void* data, size_t offset,
                size_t size) {
  for_each_part(buffer, tensor, offset, size, [&](ggml_tensor& piece, size_t at, size_t to, size_t bytes) {
    ggml_backend_tensor_get(&piece, static_cast<std::byte*>(data) + to, at, bytes);
  });
}

void memset_tensor(ggml_backend_buffer_t buffer, ggml_tensor* tensor, uint8_t value, size_t offset,
                   size_t size) {
  for_each_part(buffer, tensor, offset, size, [&](ggml_tensor& piece, size_t at, size_t, size_t bytes) {
    ggml_backend_tensor_memset(&piece, value, at, bytes);
  });
}

void clear(ggml_backend_buffer_t buffer, uint8_t value) {
  for (const ggml_backend_buffer_ptr& part : Span::of(buffer).buffers)
    ggml_backend_buffer_clear(part.get(), value);
}

void free_buffer(ggml_backend_buffer_t buffer) { delete &Span::of(buffer); }

constexpr BufferTable kTable = {
    .free_buffer = free_buffer,
    .get_base = [](ggml_backend_buffer_t) { return reinterpret_cast<void*>(kBase); },
    .init_tensor = init_tensor,
    .memset_tensor = memset_tensor,
    .set_tensor = set_tensor,
    .get_tensor = get_tensor,
    .clear = clear,
};

}  // namespace

ggml_backend_buffer_t make_spanning_buffer(Device& device, size_t size) {
  return ggml_backend_buffer_init(device.buffer_type(), kTable, new Span, size);
}

std::span<const ggml_tensor> pieces_in(ggml_backend_buffer_t buffer) {
  if (buffer->table.free_buffer != free_buffer) return {};
  return Span::of(buffer).pieces;
}

}  // namespace hexatile::plugin

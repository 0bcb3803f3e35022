#include "ggml/device.h"

#include <algorithm>
#include <cctype>

#include "base/device_description.h"
#include "base/log.h"
#include "compiler/kernels.h"
#include "ggml/import.h"
#include "runtime/profile.h"
#include "runtime/system_memory.h"

namespace hexatile::plugin {
namespace {

const char* get_name(ggml_backend_dev_t device) { return Device::of(device).name().c_str(); }
const char* get_description(ggml_backend_dev_t device) { return Device::of(device).description(); }

// All sessions draw on the system's memory, and llama.cpp adds up what its devices report.
void get_memory(ggml_backend_dev_t device, size_t* free, size_t* total) {
  const runtime::SystemMemory memory = runtime::system_memory();
  const size_t sessions = device->registry->table.get_device_count(device->registry);
  *free = memory.available / sessions;
  *total = memory.total / sessions;
}

// llama.cpp offloads whole layers only to devices of the type GPU.
enum ggml_backend_dev_type get_type(ggml_backend_dev_t /*device*/) { return GGML_BACKEND_DEVICE_TYPE_GPU; }

void get_props(ggml_backend_dev_t device, ggml_backend_dev_props* props) {
  *props = {.name = get_name(device), .description = get_description(device), .type = get_type(device)};
  get_memory(device, &props->memory_free, &props->memory_total);
  allow_mapped_files(*props);
}

// A device without an engine accepts every op, so that loading the model fails. llama-cli crashes if the
// failure comes only when it creates the context.
bool supports_op(ggml_backend_dev_t handle, const ggml_tensor* node) {
  Device& device = Device::of(handle);
  return device.engine() == nullptr || device.check_node(*node).ok();
}

constexpr DeviceTable kTable = {
    .get_name = get_name,
    .get_description = get_description,
    .get_memory = guarded<get_memory>,
    .get_type = get_type,
    .get_props = guarded<get_props>,
    .init_backend = guarded<open_backend>,
    .get_buffer_type = [](ggml_backend_dev_t device) { return Device::of(device).buffer_type(); },
    .supports_op = guarded<supports_op, false>,
    .supports_buft = [](ggml_backend_dev_t device,
                        ggml_backend_buffer_type_t type) { return type == Device::of(device).buffer_type(); },
};

// "blk.7.ffn_up.weight" as "blk.*.ffn_up.weight", so that one message covers every layer.
std::string without_numbers(std::string_view name) {
  std::string pattern;
  for (const char letter : name) {
    if (std::isdigit(static_cast<unsigned char>(letter)) == 0) {
      pattern += letter;
    } else if (!pattern.ends_with('*')) {
      pattern += '*';
    }
  }
  return pattern;
}

}  // namespace

Device::Device(ggml_backend_reg_t registry, std::string name, EngineFactory open, DeviceOptions options)
    : handle_{kTable, registry, this},
      buffer_type_(make_buffer_type(buffer_type_table(), &handle_)),
      name_(std::move(name)),
      open_(std::move(open)),
      options_(std::move(options)) {}

runtime::Engine* Device::engine() {
  std::call_once(opened_, [this] {
    try {
      Result<std::unique_ptr<runtime::Engine>> opened = open_();
      failure_ = opened.status();
      if (opened.ok()) engine_ = std::move(*opened);
    } catch (const std::exception& error) {
      failure_ = Status::error("{}", error.what());
    }
  });
  return engine_.get();
}

const char* Device::description() noexcept {
  try {
    const std::string text = engine() != nullptr
                                 ? engine_->description()
                                 : fmt::format("{}{}", device_description::kUnavailable, failure_.message());
    const std::scoped_lock lock(text_mutex_);
    return descriptions_.insert(fmt::format("{}{}", device_description::kOurs, text)).first->c_str();
  } catch (...) {
    return "Hexatile";
  }
}

runtime::Engine* Device::engine_or_log() {
  if (engine() == nullptr) log_once(fmt::format("{} cannot start: {}", name_, failure_.message()));
  return engine_.get();
}

void Device::close_if_idle() {
  const std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock || users != 0 || !engine_) return;
  failure_ = Status::error("the process is exiting");
  engine_.reset();
}

Status Device::check_node(const ggml_tensor& node) const {
  // ggml aborts if no device will write to a tensor that is already allocated, such as a KV cache.
  const bool writes_allocated = node.view_src != nullptr && node.view_src->buffer != nullptr;
  if (!writes_allocated && options_.declined.contains(ggml_op_desc(&node)))
    return Status::error("--decline names it");
  // To place a weight, llama.cpp gives it an empty buffer and asks about a batch of 512 tokens. The real
  // batches may be smaller, so the sizes of that question's tensors do not count.
  const bool places_weight = std::ranges::any_of(node.src, [](const ggml_tensor* source) {
    return source != nullptr && source->buffer != nullptr && fields_of(source->buffer).size == 0;
  });

  const Result<std::vector<Translated>> nodes = translate(node);
  return nodes.ok() ? check_nodes(*nodes, places_weight) : nodes.status();
}

Status Device::check_nodes(std::span<const Translated> nodes, bool places_weight) const {
  for (const Translated& translated : nodes) {
    device::Operands operands{.params = translated.node.params};
    for (uint16_t slot = 0; slot < wire::kSlots; ++slot) {
      const ggml_tensor* tensor = translated.tensors[slot];
      if (!translated.node.operands[slot]) continue;
      // No addresses are known yet. A buffer for each slot means that no operands overlap.
      operands.views[slot] = {translated.node.operands[slot], nullptr};
      operands.views[slot].buffer = slot;
      if (const wire::Tensor* temporary = translated.temporary(slot)) {
        if (places_weight || fits_one_buffer(temporary->offset + wire::extent(*temporary))) continue;
        return Status::error("the op's temporaries do not fit one of the driver's buffers");
      }
      if (const Result<wire::Tensor> root = describe(*root_of(tensor)); !root.ok()) return root.status();
      if (places_weight || root_of(tensor)->buffer != nullptr || can_shard(translated, slot)) continue;
      if (is_logits(*tensor)) continue;
      if (!fits_one_buffer(ggml_nbytes(tensor))) {
        return Status::error("a tensor of {} MiB does not fit one of the driver's buffers",
                             ceil_div<size_t>(ggml_nbytes(tensor), kMiB));
      }
    }
    const wire::Outcome outcome = compiler::check_support(translated.node.op, operands, engine_->target({}));
    if (!outcome.ok()) return Status::error("{}", outcome.reason.data());
  }
  return {};
}

void Device::note_declined_nodes(const ggml_cgraph& split) {
  for (size_t slot = 0; slot < split.slot_count; ++slot) {
    if (!split.is_occupied(slot)) continue;
    const ggml_tensor& node = *split.slots[slot];
    const bool is_in_place = node.view_src != nullptr && !is_view(node);
    const bool has_weights = (is_op(node, "MUL_MAT") || is_op(node, "MUL_MAT_ID")) &&
                             std::string_view(node.src[0]->name).ends_with(".weight");
    const bool has_foreign_weights = has_weights && allocation_of(node.src[0]).store == nullptr;
    if (!is_in_place && !has_foreign_weights && !options_.profiled) continue;
    const Status status = check_node(node);
    if (status.ok()) continue;
    if (is_in_place) has_foreign_writers_ = true;
    const std::string tensor = without_numbers(has_weights ? node.src[0]->name : node.name);
    runtime::profile::record_fallback(ggml_op_desc(&node), tensor, status.message());
    // Declined weights cost much of the speed, so the user is told.
    if (has_weights)
      log_once(fmt::format("{} runs on llama.cpp's CPU backend: {}", tensor, status.message()));
  }
}

// The driver has no query for its limit, so the limit is found by allocating.
bool Device::fits_one_buffer(size_t bytes) const {
  if (bytes <= std::max(engine_->max_buffer_bytes(), largest_granted_.load())) return true;
  if (bytes >= smallest_refused_) return false;
  const bool granted = engine_->allocate(bytes).ok();
  (granted ? largest_granted_ : smallest_refused_) = bytes;
  return granted;
}

void Device::log_once(const std::string& line) {
  const std::scoped_lock lock(text_mutex_);
  if (logged_.insert(line).second) log_line(line);
}

}  // namespace hexatile::plugin

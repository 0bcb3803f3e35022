#include "ggml/device.h"

#include <algorithm>
#include <cctype>

#include "base/device_description.h"
#include "base/log.h"
#include "runtime/graph/lower.h"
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

// llama.cpp gives whole layers only to what it takes for a GPU.
enum ggml_backend_dev_type get_type(ggml_backend_dev_t /*device*/) { return GGML_BACKEND_DEVICE_TYPE_GPU; }

void get_props(ggml_backend_dev_t device, ggml_backend_dev_props* props) {
  *props = {.name = get_name(device), .description = get_description(device), .type = get_type(device)};
  get_memory(device, &props->memory_free, &props->memory_total);
  allow_mapped_files(props->caps);
}

constexpr DeviceTable kTable = {
    .get_name = get_name,
    .get_description = get_description,
    .get_memory = get_memory,
    .get_type = get_type,
    .get_props = get_props,
    .init_backend = open_backend,
    .get_buffer_type = [](ggml_backend_dev_t device) { return Device::of(device).buffer_type(); },
    .supports_op = [](ggml_backend_dev_t device,
                      const ggml_tensor* node) { return Device::of(device).supports(*node); },
    .supports_buft = [](ggml_backend_dev_t device,
                        ggml_backend_buffer_type_t type) { return type == Device::of(device).buffer_type(); },
};

// "blk.7.ffn_up.weight" as "blk.*.ffn_up.weight", so that one line speaks for every layer.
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

Device::Device(ggml_backend_reg_t registry, std::string name, EngineFactory open,
               std::set<std::string_view> declined)
    : handle_{kTable, registry, this},
      buffer_type_{buffer_type_table(), &handle_, this},
      name_(std::move(name)),
      open_(std::move(open)),
      declined_(std::move(declined)) {}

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

const char* Device::description() {
  const std::string text = engine() != nullptr
                               ? engine_->description()
                               : fmt::format("{}{}", device_description::kUnavailable, failure_.message());
  const std::scoped_lock lock(text_mutex_);
  return descriptions_.insert(fmt::format("{}{}", device_description::kOurs, text)).first->c_str();
}

runtime::Engine* Device::engine_or_complain() {
  if (engine() == nullptr) say_once(fmt::format("{} cannot start: {}", name_, failure_.message()));
  return engine_.get();
}

void Device::close_if_idle() {
  const std::unique_lock lock(mutex, std::try_to_lock);
  if (!lock || users != 0 || !engine_) return;
  failure_ = Status::error("the process is exiting");
  engine_.reset();
}

bool Device::supports(const ggml_tensor& node) {
  // So that loading the model fails. llama-cli crashes if only making the context does.
  if (engine() == nullptr) return true;
  // ggml aborts if no device will write a tensor that already has its place, as a KV cache has.
  const bool is_placed = node.view_src != nullptr && node.view_src->buffer != nullptr;
  // To place a weight, llama.cpp gives it an empty buffer and asks about a batch of 512, which may never
  // come.
  const bool is_trial = std::ranges::any_of(node.src, [](const ggml_tensor* source) {
    return source != nullptr && source->buffer != nullptr && source->buffer->size == 0;
  });
  const auto fits = [&](size_t bytes) { return is_trial || fits_one_buffer(bytes); };
  const Status status = !is_placed && declined_.contains(ggml_op_desc(&node))
                            ? Status::error("--decline names it")
                            : runtime::check_node(node, engine_->target({}), fits);
  if (status.ok()) return true;
  if (node.view_src != nullptr) has_foreign_writers_ = true;

  // Weights that stay behind cost much of the speed, so the user is told. llama.cpp asks as it loads each.
  const bool has_weights = (node.op == GGML_OP_MUL_MAT || node.op == GGML_OP_MUL_MAT_ID) &&
                           std::string_view(node.src[0]->name).ends_with(".weight");
  const std::string tensor = without_numbers(has_weights ? node.src[0]->name : node.name);
  runtime::profile::record_fallback(ggml_op_desc(&node), tensor, status.message());
  if (has_weights) say_once(fmt::format("{} runs on llama.cpp's CPU backend: {}", tensor, status.message()));
  return false;
}

// No query tells a driver's limit, so it is found by trying.
bool Device::fits_one_buffer(size_t bytes) {
  if (bytes <= std::max(engine_->max_buffer_bytes(), largest_granted_.load())) return true;
  if (bytes >= smallest_refused_) return false;
  const bool granted = engine_->allocate(bytes).ok();
  (granted ? largest_granted_ : smallest_refused_) = bytes;
  return granted;
}

void Device::say_once(const std::string& line) {
  const std::scoped_lock lock(text_mutex_);
  if (said_.insert(line).second) log_line(line);
}

}  // namespace hexatile::plugin

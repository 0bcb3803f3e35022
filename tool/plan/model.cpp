#include "tool/plan/model.h"

#include <algorithm>
#include <array>
#include <map>

#include "base/sizes.h"
#include "base/text.h"
#include "tiles/type.h"

namespace hexatile::tool::plan {
namespace {

// Far above any real model's, and low enough that a product of three cannot overflow.
constexpr uint64_t kMaxLayers = 1024;
constexpr uint64_t kMaxOfAnything = 1 << 20;
constexpr uint64_t kMaxContext = 1 << 24;
constexpr uint64_t kMaxLayerValues = uint64_t{1} << 28;

constexpr uint64_t kLargestDeviceTensor = 4 * uint64_t{kGiB};
constexpr uint64_t kLargestHead = 1024;

// What llama.cpp assumes where a header is silent. It ignores the window of any other architecture, unless
// the header flags each layer.
struct WindowRule {
  std::string_view architecture;
  uint64_t period;  // one layer in so many has full attention; 0 if none has
  uint64_t window = 0;
  bool full_first = false;
};

constexpr auto kWindowRules = std::to_array<WindowRule>({
    {"afmoe", 4},
    {"cohere2", 4},
    {"exaone-moe", 4, 128},
    {"exaone4", 4},
    {"gemma2", 2, 4096},
    {"gemma3", 6},
    {"gemma3n", 5},
    {"gpt-oss", 2},
    {"lfm2", 0},
    {"llama4", 4, 8192},
    {"olmo2", 4},
    {"plamo3", 8},
    {"smallthinker", 4, 0, true},
});
constexpr uint64_t kGemma3nCachingLayers = 20;

bool has_kernels(ggml_type type) {
  return std::ranges::any_of(
      kTypes, [&](const TypeInfo& ours) { return std::string_view(ours.name) == ggml_type_name(type); });
}

// Which parts a layer has, by its tensors' names.
struct LayerParts {
  bool attention = false;
  bool recurrence = false;
  bool experts = false;
  uint64_t hidden = 0;      // the widest feed-forward network, all experts in use together
  uint64_t projection = 0;  // the most rows of a matrix before attention or recurrence
};

class Reader {
 public:
  Reader(const ModelFile& file, Model& model) : file_(file), model_(model) {}

  Status read() {
    const uint64_t layers = number("block_count");
    if (layers == 0 && absurd_key_.empty()) return Status::error("not a language model: it has no layers");
    if (layers > kMaxLayers)
      return Status::error("damaged header: it claims {} layers, and the limit is {}", layers, kMaxLayers);
    model_.layers.resize(layers);
    parts_.resize(layers);
    model_.trained_context = std::clamp<uint64_t>(file_.count("context_length").value_or(0), 1, kMaxContext);
    model_.width = model_.input_width = number("embedding_length");
    model_.merges = file_.length_of("tokenizer.ggml.merges");
    model_.heads = number("attention.head_count");
    model_.experts = number("expert_count");
    model_.experts_used = std::min(number("expert_used_count"), model_.experts);
    for (const ggml_tensor& tensor : file_.tensors()) add_tensor(tensor);
    add_embeddings();
    find_windows();
    for (uint64_t index = 0; index < layers; ++index) size_layer(index);
    list_fallbacks();
    if (!absurd_key_.empty()) return Status::error("damaged header: {} is absurdly large", absurd_key_);
    return {};
  }

 private:
  uint64_t checked(std::string_view name, uint64_t value, uint64_t most = kMaxOfAnything) {
    if (value <= most) return value;
    absurd_key_ = name;
    return 0;
  }

  uint64_t number(std::string_view key, uint64_t otherwise = 0) {
    return checked(key, file_.count(key).value_or(otherwise));
  }

  uint64_t number_of_layer(std::string_view key, uint64_t layer, uint64_t otherwise) {
    const std::vector<uint64_t> values = file_.counts(key);
    return values.empty() ? otherwise : checked(key, values[std::min<size_t>(layer, values.size() - 1)]);
  }

  // Counts a tensor that every token uses. Returns the bytes that our device holds of it.
  uint64_t add_weights(const ggml_tensor& tensor) {
    const uint64_t bytes = ggml_nbytes(&tensor);
    const bool routed =
        model_.experts > 0 && std::string_view(tensor.name).find("_exps") != std::string::npos;
    model_.bytes_per_token += routed ? bytes / model_.experts * model_.experts_used : bytes;
    if (has_kernels(tensor.type) && bytes <= kLargestDeviceTensor) return bytes;
    model_.declined_bytes += bytes;
    ++declined_[has_kernels(tensor.type)
                    ? "a tensor is limited to 4 GiB"
                    : fmt::format("there are no kernels for {}", ggml_type_name(tensor.type))];
    return 0;
  }

  void add_tensor(const ggml_tensor& tensor) {
    const uint64_t bytes = ggml_nbytes(&tensor);
    model_.file_bytes += bytes;
    model_.parameters += ggml_nelements(&tensor);
    model_.largest_tensor_bytes = std::max(model_.largest_tensor_bytes, bytes);

    std::string_view name = tensor.name;
    if (name == "token_embd.weight") {
      embeddings_ = &tensor;
      return;
    }
    if (name == "per_layer_token_embd.weight") {
      model_.lookup_bytes += bytes;
      per_layer_width_ = checked(name, tensor.ne[0]);
      return;
    }
    has_output_ |= name == "output.weight";
    std::optional<uint32_t> layer;
    if (const size_t dot = name.find('.', 4); name.starts_with("blk.") && dot != std::string::npos) {
      layer = parse_count(name.substr(4, dot - 4));
      name.remove_prefix(dot + 1);
    }
    if (!layer || *layer >= parts_.size()) {
      model_.output_bytes += add_weights(tensor);
      return;
    }
    model_.layers[*layer].weight_bytes += add_weights(tensor);
    note_part(parts_[*layer], name, tensor);
  }

  void note_part(LayerParts& parts, std::string_view name, const ggml_tensor& tensor) {
    parts.attention |= name.starts_with("attn_output.");
    parts.recurrence |=
        name.starts_with("ssm_") || name.starts_with("shortconv.") || name.starts_with("time_mix_");
    has_scan_ |= name == "ssm_d";
    if (!name.ends_with(".weight")) return;
    if (name.starts_with("ffn_down")) {
      const bool routed = name.starts_with("ffn_down_exps");
      parts.experts |= routed;
      parts.hidden =
          std::max(parts.hidden, checked("a layer", tensor.ne[0]) * (routed ? model_.experts_used : 1));
    } else if (!name.starts_with("ffn_")) {
      parts.projection = std::max(parts.projection, checked("a layer", tensor.ne[1]));
    }
  }

  void add_embeddings() {
    if (embeddings_ == nullptr) return;
    model_.vocabulary = checked("the vocabulary", embeddings_->ne[1], kMaxContext);
    model_.input_width += per_layer_width_;
    const uint64_t as_output = has_output_ ? 0 : add_weights(*embeddings_);
    model_.output_bytes += as_output;
    // For these llama.cpp makes the output layer first, and then cannot share it with the table.
    const bool can_share = file_.architecture() != "gemma4" && file_.architecture() != "gemma3n";
    if (can_share) model_.tied_bytes = as_output;
    if (has_output_ || (!can_share && as_output > 0)) model_.lookup_bytes += ggml_nbytes(embeddings_);
  }

  void find_windows() {
    const auto* rule = std::ranges::find(kWindowRules, file_.architecture(), &WindowRule::architecture);
    const bool has_rule = rule != kWindowRules.end();
    const std::vector<uint64_t> pattern = file_.counts("attention.sliding_window_pattern");
    const uint64_t window = file_.count("attention.sliding_window").value_or(has_rule ? rule->window : 0);
    if (window == 0 || (!has_rule && pattern.size() <= 1)) return;
    model_.window = std::min(window, kMaxContext);
    for (uint64_t index = 0; index < model_.layers.size(); ++index) {
      if (pattern.size() > 1) {
        model_.layers[index].windowed = index < pattern.size() && pattern[index] != 0;
      } else {
        const uint64_t period = pattern.empty() ? rule->period : pattern[0];
        model_.layers[index].windowed = period == 0 || index % period != (rule->full_first ? 0 : period - 1);
      }
    }
  }

  uint64_t head_size(const std::string& key, bool windowed) {
    const uint64_t usual = number(key, model_.width / std::max<uint64_t>(model_.heads, 1));
    const uint64_t size = windowed ? number(key + "_swa", usual) : usual;
    if (std::ranges::find(model_.head_sizes, size) == model_.head_sizes.end())
      model_.head_sizes.push_back(size);
    return size;
  }

  // The last layers may reuse the cache of earlier ones, or only predict further tokens.
  uint64_t caching_layers() {
    if (file_.architecture() == "gemma3n") return kGemma3nCachingLayers;
    const uint64_t without = number("attention.shared_kv_layers") + number("nextn_predict_layers");
    return model_.layers.size() - std::min<uint64_t>(without, model_.layers.size());
  }

  uint64_t state_values() {
    if (const uint64_t head = number("wkv.head_size"))
      return (number("token_shift_count", 2) + head) * model_.width;
    if (const uint64_t taps = number("shortconv.l_cache")) return (taps - 1) * model_.width;
    const uint64_t history = std::max<uint64_t>(number("ssm.conv_kernel"), 1) - 1;
    if (const uint64_t head = number("kda.head_dim")) return (3 * history + head) * head * model_.heads;
    const uint64_t inner = number("ssm.inner_size");
    const uint64_t state = number("ssm.state_size");
    return history * (inner + 2 * number("ssm.group_count") * state) + state * inner;
  }

  void size_layer(uint64_t index) {
    Layer& layer = model_.layers[index];
    const LayerParts& parts = parts_[index];
    if (parts.recurrence)
      layer.state_bytes = checked("the recurrent state", state_values(), kMaxLayerValues) * sizeof(float);
    const uint64_t kv_heads = number_of_layer("attention.head_count_kv", index, model_.heads);
    if (parts.attention && kv_heads > 0) {
      model_.kv_heads = std::max(model_.kv_heads, kv_heads);
      const uint64_t keys = kv_heads * head_size("attention.key_length", layer.windowed);
      const uint64_t values = kv_heads * head_size("attention.value_length", layer.windowed);
      if (index < caching_layers() && file_.count("attention.causal").value_or(1) != 0) {
        layer.key_width = checked("the cache", keys);
        // Latent attention finds its values among its keys.
        layer.value_width = number("attention.key_length_mla") != 0 ? 0 : checked("the cache", values);
      }
    }
    const uint64_t routed_outputs = parts.experts ? model_.experts_used * model_.width : 0;
    const uint64_t inside = std::max(3 * parts.hidden + routed_outputs, 4 * parts.projection);
    model_.activation_width =
        std::max(model_.activation_width,
                 checked("a layer", inside + 3 * model_.width + 2 * per_layer_width_, kMaxLayerValues));
  }

  void list_fallbacks() {
    std::vector<Fallback>& list = model_.fallbacks;
    for (const auto& [why, count] : declined_)
      list.push_back({fmt::format("{} weight matrices", count), why});
    if (has_scan_) list.push_back({"state-space layers' scan", "there is no SSM_SCAN op"});
    if (number("wkv.head_size") != 0) list.push_back({"RWKV layers' recurrence", "there is no RWKV_WKV op"});
    if (std::ranges::any_of(model_.head_sizes, [](uint64_t size) { return size > kLargestHead; }))
      list.push_back({"attention", fmt::format("a head is limited to {} values", kLargestHead)});
    if (model_.lookup_bytes > 0)
      list.push_back({"embedding look-up", "a token needs one row, so the table stays in the file"});
  }

  const ModelFile& file_;
  Model& model_;
  std::vector<LayerParts> parts_;
  std::map<std::string, uint32_t> declined_;  // tensors, by reason
  const ggml_tensor* embeddings_ = nullptr;
  uint64_t per_layer_width_ = 0;
  bool has_output_ = false;
  bool has_scan_ = false;
  std::string absurd_key_;
};

}  // namespace

Result<Model> read_model(const std::string& path, ModelFile::Extent needed) {
  const Result<ModelFile> file = ModelFile::open(path, needed);
  if (!file.ok()) return file.status();
  Model model;
  model.path = path;
  model.architecture = file->architecture().substr(0, 64);
  std::erase_if(model.architecture, [](char letter) { return letter < ' ' || letter > '~'; });
  if (const Status status = Reader(*file, model).read(); !status.ok())
    return Status::error("{}: {}", path, status.message());
  return model;
}

}  // namespace hexatile::tool::plan

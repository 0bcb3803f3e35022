#include "tool/plan/companions.h"

#include <algorithm>

#include "tool/model_file.h"
#include "tool/text.h"

namespace hexatile::tool::plan {
namespace {

constexpr uint64_t kMaxDimension = 1 << 16;
constexpr uint64_t kMaxPixels = uint64_t{1} << 26;
constexpr uint64_t kAudioPositions = 1500;  // of the 30 seconds that llama.cpp encodes at a time

uint64_t tensor_bytes(const ModelFile& file) {
  uint64_t bytes = 0;
  for (const ggml_tensor& tensor : file.tensors()) bytes += ggml_nbytes(&tensor);
  return bytes;
}

}  // namespace

Result<Projector> read_projector(const std::string& path) {
  const Result<ModelFile> file = ModelFile::open(path);
  if (!file.ok()) return file.status();
  if (file->architecture() != "clip")
    return Status::error("{}: not a projector: those usually have mmproj in their names", path);
  const auto number = [&](const std::string& key) {
    return std::min(file->count(key).value_or(0), kMaxDimension);
  };
  // An encoder's peak is in its feed-forward network, beside a few copies of its stream.
  const auto floats_per_position = [&](const std::string& kind) {
    return 2 * number(kind + ".feed_forward_length") + 3 * number(kind + ".embedding_length");
  };
  const uint64_t side = number("vision.image_size");
  const uint64_t patch = std::max<uint64_t>(number("vision.patch_size"), 1);
  const uint64_t pixels = std::min(file->count("vision.image_max_pixels").value_or(side * side), kMaxPixels);
  const uint64_t floats = 3 * pixels + pixels / patch / patch * floats_per_position("vision") +
                          kAudioPositions * floats_per_position("audio");
  return Projector{path, tensor_bytes(*file), floats * sizeof(float)};
}

Result<uint64_t> read_adapter(const std::string& path, const std::string& architecture) {
  const Result<ModelFile> file = ModelFile::open(path);
  if (!file.ok()) return file.status();
  const auto is_factor = [](const ggml_tensor& tensor) {
    return std::string_view(tensor.name).ends_with(".lora_a");
  };
  if (std::ranges::none_of(file->tensors(), is_factor)) return Status::error("{}: not a LoRA adapter", path);
  if (!architecture.empty() && file->architecture() != architecture)
    return Status::error("{}: the adapter is for {}, and the model is {}", path,
                         printable(file->architecture()), architecture);
  return tensor_bytes(*file);
}

}  // namespace hexatile::tool::plan

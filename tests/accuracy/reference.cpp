#include "accuracy/reference.h"

#include <ggml-cpp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

namespace hexatile::accuracy {
namespace {

namespace fs = std::filesystem;

size_t fingerprint(const std::string& model_path, const std::string& adapter, const Tokens& tokens) {
  const std::hash<std::string_view> hash;
  size_t sum = hash(ggml_version()) ^
               hash({reinterpret_cast<const char*>(tokens.data()), tokens.size() * sizeof(llama_token)});
  std::string chunk(1U << 20, '\0');
  for (const std::string& path : {model_path, adapter}) {
    std::ifstream file(path, std::ios::binary);
    while (file.read(chunk.data(), std::ssize(chunk)).gcount() > 0) sum = sum * 31 + hash(chunk);
  }
  return sum;
}

// Names that no other process uses, since several checks may share the folder.
std::string scratch_name(const std::string& path) { return fmt::format("{}.{}.part", path, getpid()); }

// Makes the file with write(stream), unless it exists.
template <class Write>
Status make_once(const std::string& path, Write write) {
  std::error_code error;
  if (fs::exists(path, error)) return {};
  std::ofstream out(scratch_name(path), std::ios::binary);
  Status status = write(out);
  out.close();
  if (status.ok() && out) fs::rename(scratch_name(path), path, error);
  if (status.ok() && (!out || error)) status = Status::error("cannot write {}", path);
  fs::remove(scratch_name(path), error);
  return status;
}

void write_floats(std::ostream& out, std::span<const float> values) {
  out.write(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

bool read_floats(std::istream& in, std::span<float> values) {
  return in.read(reinterpret_cast<char*>(values.data()), values.size_bytes()).good();
}

Status write_dequantised(const std::string& source_path, const std::string& path) {
  ggml_context* loaded = nullptr;
  const gguf_context_ptr source(gguf_init_from_file(source_path.c_str(), {false, &loaded}));
  const ggml_context_ptr source_tensors(loaded);
  if (!source) return Status::error("cannot read {}", source_path);

  const int64_t count = gguf_get_n_tensors(source.get());
  const gguf_context_ptr result(gguf_init_empty());
  const ggml_context_ptr tensors(ggml_init({count * ggml_tensor_overhead(), nullptr, true}));
  gguf_set_kv(result.get(), source.get());
  std::vector<std::vector<float>> values(count);
  for (int64_t index = 0; index < count; ++index) {
    ggml_tensor* tensor = ggml_get_tensor(loaded, gguf_get_tensor_name(source.get(), index));
    if (const ggml_to_float_t to_float = ggml_get_type_traits(tensor->type)->to_float) {
      values[index].resize(ggml_nelements(tensor));
      to_float(tensor->data, values[index].data(), ggml_nelements(tensor));
      tensor = ggml_set_name(ggml_new_tensor(tensors.get(), GGML_TYPE_F32, GGML_MAX_DIMS, tensor->ne),
                             tensor->name);
      tensor->data = values[index].data();
    }
    gguf_add_tensor(result.get(), tensor);
  }
  return gguf_write_to_file(result.get(), path.c_str(), false) ? Status{}
                                                               : Status::error("cannot write {}", path);
}

Status write_logits(const std::string& model_path, const Tokens& tokens, Pass exact, std::ostream& out) {
  const Result<llama_model_ptr> model = load_model(model_path);
  if (!model.ok()) return model.status();
  exact.cache = GGML_TYPE_F32;
  exact.flash_attention = false;
  return evaluate(**model, tokens, exact, [&](std::span<const float> row) { write_floats(out, row); })
      .status();
}

}  // namespace

Result<Reference> Reference::make(const std::string& model_path, const Tokens& tokens, const fs::path& folder,
                                  const Pass& pass) {
  std::error_code error;
  fs::create_directories(folder, error);
  Reference reference;
  reference.model_path_ = model_path;
  reference.tokens_ = tokens;
  reference.stem_ = folder / fmt::format("{:016x}", fingerprint(model_path, pass.adapter, tokens));

  const Status made = make_once(reference.stem_ + ".logits", [&](std::ostream& out) {
    const std::string path = scratch_name(reference.stem_ + ".gguf");
    Status status = write_dequantised(model_path, path);
    if (status.ok()) status = write_logits(path, tokens, pass, out);
    fs::remove(path, error);
    return status;
  });
  if (!made.ok()) return made;
  return reference;
}

Result<Evaluation> Reference::compare(llama_model& model, const Pass& pass) const {
  std::ifstream file(stem_ + ".logits", std::ios::binary);
  std::vector<float> expected;
  double total = 0;
  double agreed = 0;
  const Result<uint32_t> splits = evaluate(model, tokens_, pass, [&](std::span<const float> row) {
    expected.resize(row.size());
    if (!read_floats(file, expected)) return;
    total += divergence(expected, row);
    agreed +=
        std::ranges::max_element(expected) - expected.begin() == std::ranges::max_element(row) - row.begin()
            ? 1
            : 0;
  });
  if (!splits.ok()) return splits.status();
  if (!file) return Status::error("{}.logits is too short: delete it", stem_);
  return Evaluation{total / static_cast<double>(tokens_.size()), *splits,
                    agreed / static_cast<double>(tokens_.size())};
}

Result<double> Reference::cpu_divergence(Pass pass) const {
  pass.batch = Pass{}.batch;
  const std::string path =
      fmt::format("{}.{}{}", stem_, ggml_type_name(pass.cache), pass.flash_attention ? ".flash" : "");
  const Status made = make_once(path, [&](std::ostream& out) {
    const Result<llama_model_ptr> model = load_model(model_path_);
    const Result<Evaluation> evaluation = model.ok() ? compare(**model, pass) : model.status();
    if (evaluation.ok()) write_floats(out, std::array{static_cast<float>(evaluation->divergence)});
    return evaluation.status();
  });
  if (!made.ok()) return made;
  float mean = 0;
  std::ifstream file(path, std::ios::binary);
  if (!read_floats(file, {&mean, 1})) return Status::error("{} is too short: delete it", path);
  return mean;
}

}  // namespace hexatile::accuracy

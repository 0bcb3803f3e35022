#include "cli/model_file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "base/sizes.h"
#include "cli/process.h"

namespace hexatile::cli {
namespace {

// The largest real headers have a few thousand tensors, and take under 100 MiB to read.
constexpr uint64_t kMostEntries = 16384;
constexpr uint64_t kHeaderMemory = 256 * uint64_t{kMiB};
constexpr std::chrono::seconds kHeaderDeadline{30};

struct Preamble {
  std::array<char, 4> magic;
  uint32_t version;
  uint64_t tensors;
  uint64_t keys;
};

Result<uint64_t> check_preamble(const std::string& path) {
  std::error_code error;
  const auto status = std::filesystem::status(path, error);
  if (error) return Status::error("{}", error.message());
  if (!is_regular_file(status)) return Status::error("not a file");
  std::ifstream file(path, std::ios::binary);
  if (!file) return Status::error("{}", std::strerror(errno));
  Preamble preamble{};
  file.read(reinterpret_cast<char*>(&preamble), sizeof preamble);
  if (std::string_view(preamble.magic.data(), preamble.magic.size()) != GGUF_MAGIC) {
    return Status::error("not a GGUF file");
  }
  if (!file) return Status::error("truncated: the file ends inside its header");
  if (preamble.tensors > kMostEntries || preamble.keys > kMostEntries) {
    return Status::error("damaged header: it claims {} tensors and {} keys, and the limit is {} of each",
                         preamble.tensors, preamble.keys, kMostEntries);
  }
  return std::filesystem::file_size(path, error);
}

gguf_context_ptr read_header(const std::string& path) {
  return gguf_context_ptr(gguf_init_from_file(path.c_str(), {true, nullptr}));
}

// On a damaged header ggml's reader can abort, or allocate whatever a length field says. So a child tries
// first.
const ChildJob kTryHeader("header", [](const Arguments& path) {
  limit_memory(kHeaderMemory);
  ggml_set_abort_callback([](const char*) {});  // the default starts a debugger
  return read_header(path.at(0)) ? 0 : 1;
});

Status try_header(const std::string& path) {
  const Result<Finished> trial = kTryHeader.run({path}, kHeaderDeadline);
  if (!trial.ok()) return Status::error("cannot read the header: {}", trial.status().message());
  if (trial->exit_code == 0) return {};

  // ggml's first complaint, less the name of its function and any control characters from the file.
  std::string reason = trial->exit_code == 1 ? trial->output.substr(0, trial->output.find('\n')) : "";
  if (const size_t colon = reason.find(": "); colon != std::string::npos) reason.erase(0, colon + 2);
  std::erase_if(reason, [](char letter) { return letter < ' ' || letter > '~'; });
  return reason.empty() ? Status::error("truncated or damaged header")
                        : Status::error("truncated or damaged header ({:.160})", reason);
}

Result<gguf_context_ptr> read_whole(const std::string& path) {
  const Result<uint64_t> size = check_preamble(path);
  if (!size.ok()) return size.status();
  if (Status status = try_header(path); !status.ok()) return status;
  gguf_context_ptr header = read_header(path);
  if (!header) return Status::error("the file changed while it was read");

  uint64_t data_bytes = 0;
  for (int64_t index = 0; index < gguf_get_n_tensors(header.get()); ++index) {
    data_bytes = std::max(data_bytes, saturating_add(gguf_get_tensor_offset(header.get(), index),
                                                     gguf_get_tensor_size(header.get(), index)));
  }
  const uint64_t needed = saturating_add(gguf_get_data_offset(header.get()), data_bytes);
  if (data_bytes > 0 && *size < needed) {
    return Status::error("truncated: the file has {} bytes, and its tensors need {}", *size, needed);
  }
  return header;
}

Result<gguf_context_ptr> read_part(const std::string& path) {
  Result<gguf_context_ptr> header = read_whole(path);
  if (!header.ok()) return Status::error("{}: {}", path, header.status().message());
  return header;
}

template <class T>
uint64_t largest(const void* data, size_t count) {
  const auto* values = static_cast<const T*>(data);
  return count == 0 ? 0 : *std::max_element(values, values + count);
}

std::optional<uint64_t> find_count(const gguf_context* header, const std::string& key) {
  const int64_t id = gguf_find_key(header, key.c_str());
  if (id < 0) return std::nullopt;
  const bool array = gguf_get_kv_type(header, id) == GGUF_TYPE_ARRAY;
  const auto data = [&] { return array ? gguf_get_arr_data(header, id) : gguf_get_val_data(header, id); };
  const auto count = [&] { return array ? gguf_get_arr_n(header, id) : 1; };
  switch (array ? gguf_get_arr_type(header, id) : gguf_get_kv_type(header, id)) {
    case GGUF_TYPE_UINT16:
      return largest<uint16_t>(data(), count());
    case GGUF_TYPE_UINT32:
    case GGUF_TYPE_INT32:
      return largest<uint32_t>(data(), count());
    case GGUF_TYPE_UINT64:
    case GGUF_TYPE_INT64:
      return largest<uint64_t>(data(), count());
    default:
      return std::nullopt;
  }
}

Status check_other_parts(const gguf_context* header, const std::string& path) {
  const uint64_t parts = find_count(header, "split.count").value_or(1);
  if (parts <= 1) return {};
  const auto ending = [parts](uint64_t part) { return fmt::format("-{:05}-of-{:05}.gguf", part, parts); };
  if (find_count(header, "split.no").value_or(0) != 0 || !path.ends_with(ending(1))) {
    return Status::error("{}: one of {} parts: give the first, whose name ends in {}", path, parts,
                         ending(1));
  }
  const std::string stem = path.substr(0, path.size() - ending(1).size());
  for (uint64_t part = 2; part <= parts; ++part) {
    if (const auto other = read_part(stem + ending(part)); !other.ok()) return other.status();
  }
  return {};
}

}  // namespace

Result<ModelFile> ModelFile::open(const std::string& path) {
  Result<gguf_context_ptr> header = read_part(path);
  if (!header.ok()) return header.status();
  if (Status status = check_other_parts(header->get(), path); !status.ok()) return status;
  const int64_t id = gguf_find_key(header->get(), "general.architecture");
  if (id < 0 || gguf_get_kv_type(header->get(), id) != GGUF_TYPE_STRING) {
    return Status::error("{}: not a model: it names no architecture", path);
  }
  ModelFile model;
  model.architecture_ = gguf_get_val_str(header->get(), id);
  model.header_ = std::move(*header);
  return model;
}

std::optional<uint64_t> ModelFile::count(std::string_view key) const {
  return find_count(header_.get(), fmt::format("{}.{}", architecture_, key));
}

std::vector<uint64_t> ModelFile::head_sizes() const {
  const uint64_t heads = count("attention.head_count").value_or(0);
  if (heads == 0) return {};
  std::vector<uint64_t> sizes;
  for (const std::string key : {"attention.key_length", "attention.value_length"}) {
    sizes.push_back(count(key).value_or(count("embedding_length").value_or(0) / heads));
    if (const auto windowed = count(key + "_swa")) sizes.push_back(*windowed);
  }
  return sizes;
}

}  // namespace hexatile::cli

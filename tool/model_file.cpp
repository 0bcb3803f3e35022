#include "tool/model_file.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "base/sizes.h"
#include "base/text.h"
#include "os/process.h"

namespace hexatile::tool {
namespace {

// The largest real headers have a few thousand tensors, and take under 100 MiB to read.
constexpr uint64_t kMaxEntries = 16384;
constexpr uint64_t kMaxModelBytes = uint64_t{1} << 44;
constexpr uint64_t kHeaderMemory = 256 * uint64_t{kMiB};
constexpr std::chrono::seconds kHeaderTimeout{30};

struct Preamble {
  std::array<char, 4> magic;
  uint32_t version;
  uint64_t tensors;
  uint64_t keys;
};

// Says what a file is that people mistake for a model, and how to get the model. Empty if it is unknown.
std::string identify(const std::string& path) {
  constexpr const char* kPull =
      "download the model with `hexatile pull OWNER/NAME`, or give its page's URL in place of the file";
  constexpr const char* kConvert =
      "look for a repository whose name ends in -GGUF, or convert it with llama.cpp";
  std::string start(256, '\0');
  start.resize(std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start)).gcount());
  if (start.empty()) return fmt::format(" but an empty one: {}", kPull);
  if (start.size() > 10 && start.substr(6, 4) == std::string_view("\0\0{\"", 4))
    return fmt::format(" but safetensors: {}", kConvert);
  if (start.starts_with("\x1F\x8B")) return " but a gzip archive: unpack it";
  // This drops byte-order marks, and makes UTF-16 readable.
  std::erase_if(start, [](unsigned char letter) { return letter == 0 || letter > '~'; });
  const std::string text = lower_case(trimmed(start));
  for (const auto& [prefix, kind, remedy] : std::initializer_list<std::array<const char*, 3>>{
           {"version https://", "a Git LFS pointer",
            "run `git lfs pull` in the clone, or `hexatile pull OWNER/NAME`"},
           {"# xet version", "a Xet pointer", kPull},
           {"<", "a saved web page", kPull},
           {"from: <saved by", "a saved web page", kPull},
           {"{", "JSON, probably a server's error message", kPull},
           {"entry not found", "the hub's error message", kPull},
           {"repository not found", "the hub's error message", kPull},
           {"invalid username", "the hub's error message", kPull},
           {"access to model", "the hub's error message", kPull},
           {"found. redirecting", "a redirect that was not followed", kPull},
           {"temporary redirect", "a redirect that was not followed", kPull},
           {"gguf", "one that PowerShell's > has re-encoded as text", kPull},
           {"pk\x03\x04", "a zip archive or a PyTorch checkpoint", kConvert},
           {"lmgg", "the older GGML format", kConvert},
           {"tjgg", "the older GGML format", kConvert}}) {
    if (text.starts_with(prefix)) return fmt::format(" but {}: {}", kind, remedy);
  }
  return {};
}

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
    return Status::error("not a GGUF file{}", identify(path));
  }
  if (!file) return Status::error("truncated: the file ends inside its header");
  if (preamble.tensors > kMaxEntries || preamble.keys > kMaxEntries) {
    return Status::error("damaged header: it claims {} tensors and {} keys, and the limit is {} of each",
                         preamble.tensors, preamble.keys, kMaxEntries);
  }
  return std::filesystem::file_size(path, error);
}

struct Part {
  gguf_context_ptr header;
  ggml_context_ptr tensors;
};

Part read_header(const std::string& path) {
  ggml_context* tensors = nullptr;
  gguf_context_ptr header(gguf_init_from_file(path.c_str(), {true, &tensors}));
  if (!header) return {};
  return {std::move(header), ggml_context_ptr(tensors)};
}

// On a damaged header ggml's reader can abort, or allocate whatever a length field says, so a child process
// reads the header first.
const os::ChildJob kTryHeader("header", [](const os::Arguments& path) {
  os::limit_memory(kHeaderMemory);
  ggml_set_abort_callback([](const char*) {});  // the default starts a debugger
  return read_header(path.at(0)).header ? 0 : 1;
});

Status try_header(const std::string& path) {
  const Result<os::ChildResult> child = kTryHeader.run({path}, kHeaderTimeout);
  if (!child.ok()) return Status::error("cannot read the header: {}", child.status().message());
  if (child->exit_code == 0) return {};

  // ggml's first message, without its function's name or control characters from the file.
  std::string reason = child->exit_code == 1 ? child->output.substr(0, child->output.find('\n')) : "";
  if (const size_t colon = reason.find(": "); colon != std::string::npos) reason.erase(0, colon + 2);
  std::erase_if(reason, [](char letter) { return letter < ' ' || letter > '~'; });
  return reason.empty() ? Status::error("truncated or damaged header")
                        : Status::error("truncated or damaged header ({:.160})", reason);
}

Result<Part> read_checked(const std::string& path) {
  const Result<uint64_t> size = check_preamble(path);
  if (!size.ok()) return size.status();
  if (Status status = try_header(path); !status.ok()) return status;
  Part part = read_header(path);
  const gguf_context_ptr& header = part.header;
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
  if (needed > kMaxModelBytes) return Status::error("damaged header: its tensors need {} bytes", needed);
  return part;
}

// Adds the part's tensors to `tensors`.
Result<gguf_context_ptr> read_part(const std::string& path, std::vector<ggml_tensor>& tensors) {
  Result<Part> part = read_checked(path);
  if (!part.ok()) return Status::error("{}: {}", path, part.status().message());
  for (const ggml_tensor* tensor = ggml_get_first_tensor(part->tensors.get()); tensor != nullptr;
       tensor = ggml_get_next_tensor(part->tensors.get(), const_cast<ggml_tensor*>(tensor))) {
    tensors.push_back(*tensor);
  }
  if (tensors.size() > kMaxEntries)
    return Status::error("{}: the parts have more than {} tensors", path, kMaxEntries);
  return std::move(part->header);
}

template <class T>
std::vector<uint64_t> widened(const void* data, size_t count) {
  const auto* values = static_cast<const T*>(data);
  return {values, values + std::min<size_t>(count, kMaxEntries)};
}

std::vector<uint64_t> find_counts(const gguf_context* header, const std::string& key) {
  const int64_t id = gguf_find_key(header, key.c_str());
  if (id < 0) return {};
  const bool array = gguf_get_kv_type(header, id) == GGUF_TYPE_ARRAY;
  const auto data = [&] { return array ? gguf_get_arr_data(header, id) : gguf_get_val_data(header, id); };
  const size_t count = array ? gguf_get_arr_n(header, id) : 1;
  switch (array ? gguf_get_arr_type(header, id) : gguf_get_kv_type(header, id)) {
    case GGUF_TYPE_BOOL:
      return widened<uint8_t>(data(), count);
    case GGUF_TYPE_UINT16:
      return widened<uint16_t>(data(), count);
    case GGUF_TYPE_UINT32:
    case GGUF_TYPE_INT32:
      return widened<uint32_t>(data(), count);
    case GGUF_TYPE_UINT64:
    case GGUF_TYPE_INT64:
      return widened<uint64_t>(data(), count);
    default:
      return {};
  }
}

std::optional<uint64_t> largest(const std::vector<uint64_t>& values) {
  return values.empty() ? std::nullopt : std::optional(std::ranges::max(values));
}

Status read_other_parts(const gguf_context* header, const std::string& path,
                        std::vector<ggml_tensor>& tensors) {
  const uint64_t parts = largest(find_counts(header, "split.count")).value_or(1);
  if (parts <= 1) return {};
  const auto ending = [parts](uint64_t part) { return fmt::format("-{:05}-of-{:05}.gguf", part, parts); };
  if (largest(find_counts(header, "split.no")).value_or(0) != 0 || !path.ends_with(ending(1))) {
    return Status::error("{}: one of {} parts: give the first, whose name ends in {}", path, parts,
                         ending(1));
  }
  const std::string stem = path.substr(0, path.size() - ending(1).size());
  for (uint64_t part = 2; part <= parts; ++part) {
    if (const auto other = read_part(stem + ending(part), tensors); !other.ok()) return other.status();
  }
  return {};
}

}  // namespace

Result<ModelFile> ModelFile::open(const std::string& path) {
  ModelFile model;
  Result<gguf_context_ptr> header = read_part(path, model.tensors_);
  if (!header.ok()) return header.status();
  if (Status status = read_other_parts(header->get(), path, model.tensors_); !status.ok()) return status;
  const int64_t id = gguf_find_key(header->get(), "general.architecture");
  if (id < 0 || gguf_get_kv_type(header->get(), id) != GGUF_TYPE_STRING) {
    return Status::error(Status::Code::kUnsupported, "{}: not a model: it names no architecture", path);
  }
  model.architecture_ = gguf_get_val_str(header->get(), id);
  model.header_ = std::move(*header);
  return model;
}

std::vector<uint64_t> ModelFile::counts(std::string_view key) const {
  return find_counts(header_.get(), fmt::format("{}.{}", architecture_, key));
}

uint64_t ModelFile::length_of(const char* key) const {
  const int64_t id = gguf_find_key(header_.get(), key);
  return id >= 0 && gguf_get_kv_type(header_.get(), id) == GGUF_TYPE_ARRAY ? gguf_get_arr_n(header_.get(), id)
                                                                           : 0;
}

std::optional<uint64_t> ModelFile::count(std::string_view key) const { return largest(counts(key)); }

}  // namespace hexatile::tool

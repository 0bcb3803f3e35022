#include "tool/hub/hub.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <future>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/sizes.h"
#include "base/text.h"
#include "os/file.h"
#include "os/process.h"
#include "tool/text.h"

namespace hexatile::tool {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::string_view kDefaultHub = "https://huggingface.co";
constexpr uint64_t kMaxListingBytes = 4 * uint64_t{kMiB};
constexpr int kMaxListingDepth = 16;
constexpr uint64_t kHeaderBytes = 32 * uint64_t{kMiB};  // twice the largest tokenizer's
constexpr int kMaxAttempts = 4;

// Q4_0 has the fastest kernels.
constexpr std::array kPreferredFormats{"q4_0",  "q4_k_m", "iq4_nl", "q4_k_s", "iq4_xs",
                                       "mxfp4", "q4_1",   "q5_k_m", "q6_k",   "q8_0"};

bool is_letter_or_digit(char letter) {
  return (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'z') ||
         (letter >= 'A' && letter <= 'Z');
}

bool is_plain_name(std::string_view name) {
  return !name.empty() && is_letter_or_digit(name[0]) && std::ranges::all_of(name, [](char letter) {
    return is_letter_or_digit(letter) || letter == '-' || letter == '_' || letter == '.';
  });
}

// Whether it stays inside the folder that it is joined to, on any system.
bool is_safe_path(std::string_view path) {
  return !path.starts_with('/') && path.find("..") == std::string::npos &&
         std::ranges::none_of(
             path, [](unsigned char letter) { return letter < ' ' || letter == '\\' || letter == ':'; });
}

std::string_view without_site(std::string_view text) {
  for (const std::string_view start : {"https://", "huggingface.co/", "hf.co/"}) {
    if (text.starts_with(start)) text.remove_prefix(start.size());
  }
  return text.ends_with('/') ? text.substr(0, text.size() - 1) : text;
}

std::string url_of(std::string_view path) {
  std::string url = os::get_env("HF_ENDPOINT");
  if (url.empty()) url = kDefaultHub;
  if (!url.ends_with('/')) url += '/';
  for (const char letter : path) {
    const bool plain =
        is_letter_or_digit(letter) || std::string_view("/-_.").find(letter) != std::string::npos;
    url += plain ? std::string(1, letter) : fmt::format("%{:02X}", static_cast<unsigned char>(letter));
  }
  return url;
}

Result<fs::path> cache_folder() {
  for (const auto& [name, below] : {std::pair{"HEXATILE_CACHE", ""},
                                    {"XDG_CACHE_HOME", "hexatile"},
                                    {"LOCALAPPDATA", "hexatile"},
                                    {"HOME", ".cache/hexatile"}}) {
    if (const fs::path folder = os::get_env(name); !folder.empty()) return folder / below / "models";
  }
  return Status::error("set HEXATILE_CACHE to a folder for downloads");
}

uint64_t size_of(const fs::path& path) {
  std::error_code error;
  const uint64_t bytes = fs::file_size(path, error);
  return error ? 0 : bytes;
}

Status make_folder_for(const fs::path& file) {
  std::error_code error;
  fs::create_directories(file.parent_path(), error);
  return error ? Status::error("cannot make {}: {}", file.parent_path().string(), error.message()) : Status{};
}

Status move(const fs::path& from, const fs::path& to) {
  if (Status made = make_folder_for(to); !made.ok()) return made;
  std::error_code error;
  fs::rename(from, to, error);
  return error ? Status::error("cannot write {}: {}", to.string(), error.message()) : Status{};
}

void discard(const fs::path& path) {
  std::error_code error;
  fs::remove(path, error);
}

Status curl(const std::string& url, const fs::path& file, os::Arguments arguments) {
  std::optional<fs::path> program;
  for (const fs::path& folder : search_path()) {
    if (!program) program = os::find_program(folder, "curl");
  }
  if (!program) return Status::error("downloading needs curl, which is not on the PATH");
  if (Status made = make_folder_for(file); !made.ok()) return made;
  arguments.insert(arguments.end(),
                   {"--silent", "--show-error", "--fail", "--location", "--proto", "=https,http",
                    "--connect-timeout", "20", "--speed-limit", "1", "--speed-time", "60", "--write-out",
                    "\n%{http_code}", "--output", file.string(), "--url", url});
  // Other users can read a command line, so the token goes in a file.
  const fs::path secret = fmt::format("{}.{}.token", file.string(), os::process_id());
  if (const std::string token(trimmed(os::get_env("HF_TOKEN"))); !token.empty()) {
    std::ofstream out(secret);
    std::error_code error;
    fs::permissions(secret, fs::perms::owner_read | fs::perms::owner_write, error);
    out << "Authorization: Bearer " << token << '\n';
    arguments.insert(arguments.end(), {"--header", "@" + secret.string()});
  }
  const Result<os::ChildResult> finished = os::run_program(*program, arguments, 48h);
  discard(secret);
  if (!finished.ok()) return finished.status();
  if (finished->exit_code == 0) return {};
  const std::string_view complaint =
      trimmed(std::string_view(finished->output).substr(0, finished->output.find('\n')));
  constexpr int kCannotResume = 33;
  if (finished->exit_code == kCannotResume) return Status::error(Status::Code::kUnsupported, "{}", complaint);
  if (finished->output.find("\n40") != std::string::npos)  // the HTTP status, from --write-out
    return Status::error("not found, or it is private or gated and needs HF_TOKEN ({})", complaint);
  return Status::error("{}", complaint.empty() ? "curl failed" : complaint);
}

// Shows how `file` grows until the transfer ends: in place on a terminal, and else a line for each tenth.
Status with_progress(std::future<Status> transfer, const fs::path& file, uint64_t bytes) {
  const bool in_place = os::is_terminal(os::Stream::kError);
  uint64_t shown_tenths = 0;
  while (transfer.wait_for(250ms) != std::future_status::ready) {
    const uint64_t done = size_of(file);
    const uint64_t percent = 100 * done / bytes;
    if (in_place || percent / 10 > std::exchange(shown_tenths, percent / 10))
      fmt::print(stderr, "  {}% ({} of {} MiB){}", percent, done / kMiB, bytes / kMiB,
                 in_place ? '\r' : '\n');
  }
  if (in_place) fmt::print(stderr, "{:40}\r", "");
  return transfer.get();
}

// The repository's language models, by name.
Result<std::vector<HubModel::File>> read_listing(const fs::path& path) {
  using Json = nlohmann::json;
  const Status malformed = Status::error("the hub's list of files is malformed");
  if (size_of(path) > kMaxListingBytes) return malformed;
  std::vector<HubModel::File> files;
  try {
    const Json listing = Json::parse(std::ifstream(path), [](int depth, Json::parse_event_t, Json&) {
      if (depth > kMaxListingDepth) throw std::length_error("too deep");
      return true;
    });
    if (!listing.is_array()) return malformed;
    for (const Json& entry : listing) {
      HubModel::File file{entry.at("path"), entry.value("size", uint64_t{0}), entry.value("oid", "")};
      const bool is_model = lower_case(file.name).ends_with(".gguf") && !icontains(file.name, "mmproj") &&
                            !icontains(file.name, "imatrix.");
      if (is_model && file.bytes > 0 && is_safe_path(file.name)) files.push_back(std::move(file));
    }
  } catch (const std::exception&) {
    return malformed;
  }
  std::ranges::sort(files, {}, &HubModel::File::name);
  return files;
}

// A name such as STEM-00002-of-00003.gguf. Any other is the first of one part.
struct PartName {
  std::string stem;
  uint32_t number = 1;
  uint32_t count = 1;
};

PartName part_name(const std::string& name) {
  constexpr size_t kEnding = std::string_view("-00002-of-00003.gguf").size();
  if (name.size() > kEnding) {
    const std::string_view ending = std::string_view(name).substr(name.size() - kEnding);
    const auto number = parse_count(ending.substr(1, 5));
    const auto count = parse_count(ending.substr(10, 5));
    if (number && count && ending.substr(6, 4) == "-of-")
      return {name.substr(0, name.size() - kEnding), *number, *count};
  }
  return {name.substr(0, name.rfind('.'))};
}

// The tag must be a whole word: F16 is not BF16, and Q4_0 is not Q4_0_4_4.
bool has_tag(const std::string& file, const std::string& tag) {
  const std::string name = "/" + lower_case(file);
  for (size_t at = name.find(tag, 1); at != std::string::npos; at = name.find(tag, at + 1)) {
    const char next = name[at + tag.size()];
    if (!is_letter_or_digit(name[at - 1]) && !is_letter_or_digit(next) && next != '_') return true;
  }
  return false;
}

}  // namespace

bool HubModel::is_repository(std::string_view text) {
  const std::string_view name = without_site(text.substr(0, text.find(':', text.find('/'))));
  const size_t slash = name.find('/');
  std::error_code error;
  return slash != std::string::npos && is_plain_name(name.substr(0, slash)) &&
         is_plain_name(name.substr(slash + 1)) && !lower_case(name).ends_with(".gguf") &&
         !fs::exists(text.substr(0, text.find('/')), error);
}

Result<HubModel> HubModel::find(std::string_view text) {
  text = without_site(text);
  const size_t colon = text.find(':');
  const std::string tag = colon == std::string::npos ? "" : lower_case(text.substr(colon + 1));
  const Result<fs::path> cache = cache_folder();
  if (!cache.ok()) return cache.status();
  HubModel model;
  model.repository_ = text.substr(0, colon);
  model.folder_ = *cache / model.repository_;

  const fs::path listing = model.folder_ / "files.json";
  if (model.choose_from(listing, tag).ok() && model.is_cached()) return model;
  const fs::path fresh = *cache / fmt::format("files.{}.json", os::process_id());
  Status status = curl(url_of("api/models/" + model.repository_ + "/tree/main") + "?recursive=true", fresh,
                       {"--max-filesize", std::to_string(kMaxListingBytes), "--max-time", "60"});
  if (status.ok()) status = model.choose_from(fresh, tag);
  if (status.ok()) status = move(fresh, listing);
  discard(fresh);
  if (!status.ok())
    return Status::error("{}, taken for a Hugging Face repository: {}", model.repository_, status.message());
  return model;
}

Status HubModel::choose_from(const fs::path& listing, const std::string& tag) {
  const Result<std::vector<File>> files = read_listing(listing);
  if (!files.ok()) return files.status();
  std::vector<std::string> models;
  for (const File& file : *files) {
    if (part_name(file.name).number == 1) models.push_back(file.name);
  }
  if (models.empty()) return Status::error("it has no GGUF model; one whose name ends in -GGUF usually has");

  const auto tagged = [&](const std::string& wanted) {
    return std::ranges::find_if(models, [&](const std::string& name) { return has_tag(name, wanted); });
  };
  auto chosen = tag.empty() ? models.end() : tagged(tag);
  if (!tag.empty() && chosen == models.end())
    return Status::error("no file matches '{}': it has {:.800}", tag,
                         fmt::format("{}", fmt::join(models, ", ")));
  for (const char* format : kPreferredFormats) {
    if (chosen == models.end()) chosen = tagged(format);
  }
  const PartName first = part_name(chosen != models.end() ? *chosen : models.front());
  parts_.clear();
  std::ranges::copy_if(*files, std::back_inserter(parts_), [&](const File& file) {
    const PartName part = part_name(file.name);
    return part.stem == first.stem && part.count == first.count;
  });
  if (parts_.size() != first.count)
    return Status::error("it has {} of the {} parts of {}", parts_.size(), first.count, first.stem);
  return {};
}

bool HubModel::is_cached() const {
  return std::ranges::all_of(parts_,
                             [&](const File& part) { return size_of(folder_ / part.name) == part.bytes; });
}

// The folder is named after the contents, so that a download never goes on with another version's bytes.
fs::path HubModel::unfinished_path(const File& part) const {
  std::string versions;
  for (const File& each : parts_) versions += fmt::format("{} {} {} ", each.name, each.bytes, each.version);
  return folder_ / fmt::format("unfinished-{:x}", std::hash<std::string>{}(versions)) /
         fs::path(part.name).filename();
}

// Until the unfinished file has `bytes`. A broken transfer is taken up again for as long as it gets further.
Status HubModel::extend(const File& part, uint64_t bytes) const {
  const fs::path file = unfinished_path(part);
  const std::string url = url_of(repository_ + "/resolve/main/" + part.name);
  Status status;
  for (int attempt = 0; attempt < kMaxAttempts && size_of(file) < bytes; ++attempt) {
    const uint64_t before = size_of(file);
    const os::Arguments range = bytes < part.bytes ? os::Arguments{"--range", fmt::format("0-{}", bytes - 1),
                                                                   "--max-filesize", std::to_string(bytes)}
                                                   : os::Arguments{"--continue-at", "-"};
    status = with_progress(std::async(std::launch::async, curl, url, file, range), file, bytes);
    if (status.code() == Status::Code::kUnsupported) {  // the server cannot resume
      discard(file);
    } else if (size_of(file) <= before) {
      break;
    }
  }
  if (size_of(file) >= bytes && size_of(file) <= part.bytes) return {};
  if (status.ok() || size_of(file) > part.bytes) {
    status = Status::error("it came with {} bytes instead of {}", size_of(file), bytes);
    discard(file);
  }
  return Status::error("cannot download {} from {}: {}", part.name, repository_, status.message());
}

Result<plan::Model> HubModel::read_header() const {
  // llama.cpp checks a file's size even when it reads no weights, so it gets sparse copies of full size.
  const fs::path folder = folder_ / fmt::format("header-{}", os::process_id());
  const auto copy_of = [&](const File& part) { return folder / fs::path(part.name).filename(); };
  Status status;
  std::error_code ignored;
  for (const File& part : parts_) {
    if (status.ok()) status = extend(part, std::min(part.bytes, kHeaderBytes));
    if (status.ok()) status = make_folder_for(copy_of(part));
    if (status.ok()) fs::copy_file(unfinished_path(part), copy_of(part), ignored);
    if (status.ok()) status = os::extend_sparse(copy_of(part), part.bytes);
  }
  Result<plan::Model> model = status.ok() ? plan::read_model(copy_of(parts_.front()).string()) : status;
  fs::remove_all(folder, ignored);
  return model;
}

Status HubModel::download() const {
  uint64_t missing = 0;
  for (const File& part : parts_)
    missing = saturating_add(missing, part.bytes - std::min(part.bytes, size_of(unfinished_path(part))));
  std::error_code error;
  if (const uint64_t free = fs::space(folder_, error).available; !error && free < missing) {
    return Status::error("{} has {} MiB free, and the download needs {}: make room, or set HEXATILE_CACHE",
                         folder_.string(), free / kMiB, missing / kMiB);
  }
  for (const File& part : parts_) {
    warn("downloading {} ({} MiB) to {}", part.name, ceil_div<uint64_t>(part.bytes, kMiB), folder_.string());
    if (Status status = extend(part, part.bytes); !status.ok()) return status;
  }
  for (const File& part : parts_) {
    if (Status moved = move(unfinished_path(part), folder_ / part.name); !moved.ok()) return moved;
  }
  discard(unfinished_path(parts_.front()).parent_path());
  return {};
}

}  // namespace hexatile::tool

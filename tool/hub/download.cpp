#include "tool/hub/download.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <random>

#include "base/log.h"
#include "base/sizes.h"
#include "os/file.h"
#include "tool/hub/http.h"
#include "tool/hub/progress.h"
#include "tool/json.h"
#include "tool/plan/plan.h"
#include "tool/text.h"

namespace hexatile::tool::hub {
namespace {

namespace fs = std::filesystem;
using Code = Status::Code;

constexpr size_t kMaxPageBytes = 4 * size_t{kMiB};
constexpr size_t kMaxFiles = 20'000;
constexpr int kMaxPages = 1000;
constexpr double kQuickTimeoutS = 5;
constexpr uint64_t kHeaderBytes = 32 * uint64_t{kMiB};      // twice the largest tokenizer
constexpr uint64_t kLaterHeaderBytes = 4 * uint64_t{kMiB};  // later parts list only their tensors

bool is_hex(const std::string& text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

Status explain(const Response& response) {
  const char* token = has_token() ? "the token has no access to it: check HF_TOKEN or `hf auth login`"
                                  : "it needs HF_TOKEN or `hf auth login`";
  if (response.error_code == "GatedRepo")
    return Status::error("it is gated: accept its terms on its page; {}", token);
  if (response.error_code == "RevisionNotFound")
    return Status::error(Code::kNotFound, "it has no such revision");
  // The hub gives a missing repository the same answer as a private one.
  if (response.status == 401 || response.status == 403 || response.status == 404)
    return Status::error(Code::kNotFound, "not found, or it is private or gated and {} ({})", token,
                         response.error);
  return Status::error("{}", response.error);
}

// Also replaces `url` with that of the next page, or with nothing.
Result<nlohmann::json> get_json(std::string& url, bool quickly) {
  for (Backoff backoff;;) {
    std::string body;
    const Response response =
        http_get(url, 0, 0, quickly ? std::min(kQuickTimeoutS, stall_timeout_s()) : stall_timeout_s(),
                 [&](std::string_view data) { return body.append(data).size() <= kMaxPageBytes; });
    if (response.error.empty()) {
      url = response.next_page;
      auto parsed =
          body.size() <= kMaxPageBytes ? parse_json(body) : Status::error("it is larger than 4 MiB");
      if (parsed.ok()) return parsed;
      return Status::error(Code::kUnsupported, "the hub's answer is malformed: {}",
                           printable(parsed.status().message()));
    }
    if (quickly || !backoff.retry(response, false)) return explain(response);
  }
}

Result<std::vector<File>> list_files(std::string url, bool quickly) try {
  std::vector<File> files;
  for (int page = 0; !url.empty(); ++page) {
    if (page == kMaxPages || files.size() > kMaxFiles)
      return Status::error("it has more than {} files or {} pages of them", kMaxFiles, kMaxPages);
    const auto entries = get_json(url, quickly);
    if (!entries.ok()) return entries.status();
    for (const nlohmann::json& entry : entries->get_ref<const nlohmann::json::array_t&>()) {
      const bool is_lfs = entry.contains("lfs") && entry["lfs"].is_object();
      File file{entry.at("path"), entry.value("size", uint64_t{0}),
                (is_lfs ? entry["lfs"] : entry).value("oid", "")};
      if (entry.value("type", "file") != "file" || !is_safe_path(file.name)) continue;
      // The hub hides the checksums of a gated repository from those who cannot download it.
      if (!is_hex(file.blob, 64) && !is_hex(file.blob, 40))
        file.blob = fmt::format("{:040x}", std::hash<std::string>{}(entry.dump()));
      if (file.bytes > 0) files.push_back(std::move(file));
    }
  }
  return files;
} catch (const nlohmann::json::exception&) {
  return Status::error("the hub's list of files is malformed");
}

Result<os::FileLock> lock_file(const fs::path& path, const File& part) {
  Result<os::FileLock> lock = os::FileLock::acquire(path, false);
  if (lock.status().code() != Code::kBusy) return lock;
  warn("waiting for another program that is downloading {}", part.name);
  return os::FileLock::acquire(path, true);
}

void discard(const fs::path& path) {
  std::error_code ignored;
  fs::remove(path, ignored);
}

uint64_t header_bytes(const Candidate& candidate, const File& part) {
  return std::min(part.bytes, &part == &candidate.parts.front() ? kHeaderBytes : kLaterHeaderBytes);
}

// A new folder that is removed with its contents.
struct TemporaryFolder {
  explicit TemporaryFolder(const fs::path& otherwise) {
    std::error_code error;
    for (const fs::path& parent : {fs::temp_directory_path(error), otherwise}) {
      path = parent / fmt::format("hexatile-header-{:x}", std::random_device{}());
      if (!parent.empty() && fs::create_directory(path, error)) break;
    }
    fs::permissions(path, fs::perms::owner_all, error);
  }
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }
  fs::path path;
};

// llama.cpp checks a file's size even when it reads no weights, so it gets a sparse copy of full size.
Status copy_header(const fs::path& from, uint64_t bytes, const fs::path& to, uint64_t full_size) {
  std::string header(bytes, '\0');
  std::ifstream(from, std::ios::binary).read(header.data(), std::ssize(header));
  if (std::ofstream(to, std::ios::binary) << header << std::flush) return os::extend_sparse(to, full_size);
  return Status::error("cannot write {}: {}", to.string(), std::strerror(errno));
}

}  // namespace

Result<bool> has_contents(const fs::path& path, const File& file) {
  if (os::size_of(path) != file.bytes || !file.has_sha256()) return os::size_of(path) == file.bytes;
  Progress progress("verifying", 0, file.bytes);
  const Result<std::string> sum = os::sha256(path, [&](uint64_t done) { progress.update(done); });
  return sum.ok() ? Result<bool>(*sum == file.blob) : sum.status();
}

Result<Snapshot> Snapshot::fetch(const Address& address, bool quickly) {
  Snapshot snapshot;
  snapshot.address_ = address;
  const std::string api = fmt::format("{}/api/models/{}", endpoint(), address.repository);
  std::string url = fmt::format("{}/revision/{}", api, url_encode(address.revision, false));
  const auto info = get_json(url, quickly);
  if (info.status().code() == Code::kFailed) return info.status();
  const auto field = [&](const char* name) -> std::string {
    return info.ok() && info->contains(name) && info->at(name).is_string() ? info->at(name) : "";
  };
  snapshot.commit_ = field("sha");
  snapshot.is_pinned_ = is_hex(snapshot.commit_, 40);
  if (lower_case(field("id")) == lower_case(address.repository)) snapshot.address_.repository = field("id");

  const std::string revision = snapshot.is_pinned_ ? snapshot.commit_ : url_encode(address.revision, false);
  const Result<std::vector<File>> files =
      list_files(fmt::format("{}/tree/{}?recursive=true", api, revision), quickly);
  const auto cache = files.ok() ? RepositoryCache::open(snapshot.address_.repository) : files.status();
  if (!cache.ok()) return cache.status();
  if (!snapshot.is_pinned_) {
    std::string contents;
    for (const File& file : *files) contents += file.name + file.blob;
    snapshot.commit_ = fmt::format("{:040x}", std::hash<std::string>{}(contents));
  }
  snapshot.cache_ = *cache;
  snapshot.candidates_ = group_parts(*files);
  return snapshot;
}

// Appends to the part's partial file until it has `end` bytes. The caller holds the part's lock.
Status Snapshot::extend(const File& part, uint64_t end) const {
  const fs::path path = cache_.partial(part);
  if (os::size_of(path) > part.bytes) discard(path);
  uint64_t size = os::size_of(path);
  if (size >= end) return {};
  std::error_code ignored;
  for (const char* name : {"blobs", "snapshots"}) fs::create_directories(cache_.folder() / name, ignored);
  std::ofstream file(path, std::ios::binary | std::ios::app);
  const std::string url =
      fmt::format("{}/{}/resolve/{}/{}", endpoint(), address_.repository,
                  is_pinned_ ? commit_ : url_encode(address_.revision, false), url_encode(part.name, true));
  Progress progress(end < part.bytes ? "header" : "downloading", size, end);
  for (Backoff backoff; file && size < end;) {
    const uint64_t before = size;
    Response response = http_get(url, size, end, stall_timeout_s(), [&](std::string_view data) {
      const size_t count = std::min<uint64_t>(data.size(), end - size);
      (file << data.substr(0, count)).flush();
      progress.update(size += count);
      return file && count == data.size();
    });
    progress.clear();
    const bool has_other_size =
        response.status < 300 && response.total_bytes != 0 && response.total_bytes != part.bytes;
    if (has_other_size || response.status == 416) {
      file.close();
      discard(path);
      return Status::error(Code::kChanged, "the server's file does not have the {} bytes that the hub lists",
                           part.bytes);
    }
    if (!file || size == end) break;
    if (response.status == 404)
      return Status::error(Code::kChanged, "the server does not have it ({})", response.error);
    if (response.error.empty())
      response = {.error = "the server ended the transfer early", .is_transient = true};
    if (!backoff.retry(response, size > before)) return explain(response);
  }
  if (file) return {};
  return Status::error("cannot write {}: {}; make room, or set HEXATILE_CACHE to another folder",
                       path.string(), std::strerror(errno));
}

Result<plan::Model> Snapshot::read_header(const Candidate& candidate) const {
  // A partial file left by an earlier run may be damaged, so a header that does not parse is fetched again.
  for (bool is_retry = false;; is_retry = true) {
    std::optional<TemporaryFolder> folder;
    const auto copy_of = [&](const File& part) { return folder->path / fs::path(part.name).filename(); };
    for (const File& part : candidate.parts) {
      const Result<os::FileLock> lock = lock_file(cache_.lock(part), part);
      fs::path source = cache_.blob(part);
      if (os::size_of(source) != part.bytes) source = cache_.snapshot(commit_, part);
      if (os::size_of(source) != part.bytes) source = cache_.partial(part);
      Status status = lock.status();
      if (status.ok() && source == cache_.partial(part)) status = extend(part, header_bytes(candidate, part));
      if (status.ok() && !folder) folder.emplace(cache_.folder());
      if (status.ok()) status = copy_header(source, header_bytes(candidate, part), copy_of(part), part.bytes);
      if (!status.ok())
        return Status::error(status.code(), "cannot download {}: {}", part.name, status.message());
    }
    const std::string copy = copy_of(candidate.parts.front()).string();
    Result<plan::Model> model = plan::read_model(copy);
    if (model.ok()) {
      model->path = cache_.snapshot(commit_, candidate.parts.front()).string();
      return model;
    }
    discard_header(candidate);
    if (!is_retry && model.status().code() != Code::kUnsupported) continue;
    std::string message = model.status().message();
    if (message.starts_with(folder->path.string())) message.erase(0, folder->path.string().size() + 1);
    return Status::error(Code::kUnsupported, "{}", message);
  }
}

void Snapshot::discard_header(const Candidate& candidate) const {
  for (const File& part : candidate.parts) {
    if (os::FileLock::acquire(cache_.lock(part), false).ok()) discard(cache_.partial(part));
  }
}

Status Snapshot::check_free_space(const Candidate& candidate) const {
  uint64_t missing = 0;
  for (const File& part : candidate.parts) {
    const uint64_t present = std::max({os::size_of(cache_.partial(part)), os::size_of(cache_.blob(part)),
                                       os::size_of(cache_.snapshot(commit_, part))});
    missing = saturating_add(missing, part.bytes - std::min(part.bytes, present));
  }
  std::error_code error;
  fs::path folder = fs::absolute(cache_.folder(), error);
  while (!fs::exists(folder, error) && folder.has_relative_path()) folder = folder.parent_path();
  const uint64_t free = fs::space(folder, error).available;
  if (error || free >= missing) return {};
  return Status::error("{} has {} free, and {} needs {}: make room, or set HEXATILE_CACHE to another folder",
                       folder.string(), plan::size_text(free), candidate.name(), plan::size_text(missing));
}

// Checks a finished partial file. Without a checksum or a commit, only a new listing shows that the file has
// not changed during the transfer.
Status Snapshot::verify(const File& part) const {
  Result<bool> is_right = has_contents(cache_.partial(part), part);
  if (is_right.ok() && !part.has_sha256() && !is_pinned_) {
    const Result<Snapshot> now = fetch(address_, false);
    is_right = now.ok() ? Result<bool>(now->commit_ == commit_) : now.status();
  }
  if (!is_right.ok() || *is_right) return is_right.status();
  discard(cache_.partial(part));
  return Status::error(Code::kChanged, "what came does not match the hub's checksum");
}

Status Snapshot::download_part(const File& part, bool recheck) const {
  const Result<os::FileLock> lock = lock_file(cache_.lock(part), part);
  if (!lock.ok()) return lock.status();
  const fs::path pointer = cache_.snapshot(commit_, part);
  for (const fs::path& path : {pointer, cache_.blob(part)}) {
    const Result<bool> is_right = recheck ? has_contents(path, part) : os::size_of(path) == part.bytes;
    if (!is_right.ok()) return is_right.status();
    if (*is_right) return path == pointer ? Status{} : cache_.link(commit_, part, false);
    discard(path);
  }
  warn("downloading {} ({}) to {}", part.name, plan::size_text(part.bytes), cache_.folder().string());
  Status status = extend(part, part.bytes);
  if (status.ok()) status = verify(part);
  if (status.ok()) status = os::move_file(cache_.partial(part), cache_.blob(part));
  return status.ok() ? cache_.link(commit_, part, true) : status;
}

Result<fs::path> Snapshot::download(const Candidate& candidate, bool recheck) const {
  if (Status status = check_free_space(candidate); !status.ok()) return status;
  for (const File& part : candidate.parts) {
    if (const Status status = download_part(part, recheck); !status.ok())
      return Status::error(status.code(), "cannot download {}: {}", part.name, status.message());
  }
  if (Status status = cache_.set_ref(address_.revision, commit_); !status.ok()) return status;
  return cache_.snapshot(commit_, candidate.parts.front());
}

}  // namespace hexatile::tool::hub

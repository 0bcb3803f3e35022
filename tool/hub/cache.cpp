#include "tool/hub/cache.h"

#include <fstream>
#include <set>

#include "os/file.h"
#include "os/process.h"
#include "tool/text.h"

namespace hexatile::tool::hub {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;

constexpr std::string_view kPrefix = "models--";
constexpr const char* kDefaultFile = "hexatile-default";

fs::path home() { return first_env({"USERPROFILE", "HOME"}); }

// The first of these variables that is set, with "~" expanded and the paired folder appended.
fs::path folder_from(std::initializer_list<std::pair<const char*, const char*>> choices) {
  for (const auto& [name, below] : choices) {
    const std::string value = os::get_env(name);
    if (!value.empty()) return (value.starts_with("~/") ? home() / value.substr(2) : fs::path(value)) / below;
  }
  return {};
}

fs::path hf_home() {
  const fs::path folder = folder_from({{"HF_HOME", ""}, {"XDG_CACHE_HOME", "huggingface"}});
  return !folder.empty() || home().empty() ? folder : home() / ".cache/huggingface";
}

// In the order in which they are searched. Downloads go to the first.
Paths roots() {
  fs::path shared = folder_from({{"HF_HUB_CACHE", ""}, {"HUGGINGFACE_HUB_CACHE", ""}});
  if (shared.empty() && !hf_home().empty()) shared = hf_home() / "hub";
  Paths all;
  for (const fs::path& root :
       {folder_from({{"HEXATILE_CACHE", "models"}}), shared, folder_from({{"LLAMA_CACHE", ""}})}) {
    if (!root.empty() && std::ranges::count(all, root / "") == 0) all.push_back(root / "");
  }
  return all;
}

fs::path old_root() {
  const fs::path folder = folder_from({{"HEXATILE_CACHE", ""},
                                       {"XDG_CACHE_HOME", "hexatile"},
                                       {"LOCALAPPDATA", "hexatile"},
                                       {"HOME", ".cache/hexatile"}});
  return folder.empty() ? folder : folder / "models";
}

template <class Iterator = fs::directory_iterator>
Paths entries_in(const fs::path& folder) {
  Paths paths;
  std::error_code error;
  for (Iterator next(folder, error), end; !error && next != end; next.increment(error))
    paths.push_back(next->path());
  std::ranges::sort(paths);
  return paths;
}

// At any depth, with the links that lead to files.
Paths files_in(const fs::path& folder) {
  Paths paths = entries_in<fs::recursive_directory_iterator>(folder);
  std::error_code ignored;
  std::erase_if(paths, [&](const fs::path& path) { return !fs::is_regular_file(path, ignored); });
  return paths;
}

std::string folder_name(std::string repository) {
  return std::string(kPrefix) + repository.replace(repository.find('/'), 1, "--");
}

// Version 0.1.0 left the user's token in such a file if it was interrupted.
bool remove_if_token(const fs::path& path) {
  std::error_code ignored;
  return path.extension() == ".token" && fs::is_regular_file(path, ignored) && fs::remove(path, ignored);
}

struct Folder {
  std::string repository;
  fs::path path;
  bool is_old;
};

std::vector<Folder> all_folders() {
  std::vector<Folder> folders;
  for (const fs::path& root : roots()) {
    for (const fs::path& path : entries_in(root)) {
      std::string name = os::to_utf8(path.filename());
      const size_t dashes = name.find("--", kPrefix.size());
      if (name.starts_with(kPrefix) && dashes != std::string::npos)
        folders.push_back({name.replace(dashes, 2, "/").substr(kPrefix.size()), path, false});
    }
  }
  for (const fs::path& owner : entries_in(old_root())) {
    const std::string name = os::to_utf8(owner.filename());
    if (name.starts_with(kPrefix) || name.starts_with('.') || remove_if_token(owner)) continue;
    for (const fs::path& path : entries_in(owner))
      folders.push_back({name + "/" + os::to_utf8(path.filename()), path, true});
  }
  return folders;
}

// The hub ignores letter case in a repository's name.
std::vector<Folder> folders_of(const std::string& repository) {
  std::vector<Folder> folders = all_folders();
  std::erase_if(
      folders, [&](const Folder& folder) { return lower_case(folder.repository) != lower_case(repository); });
  return folders;
}

std::string first_line(const fs::path& path) {
  const Result<std::string> text = os::read_text(path, 1);
  return text.ok() ? std::string(split_once(*text, '\n').first) : "";
}

// The main branch may also use its earlier snapshots, which are those that no other ref names.
Paths snapshots_of(const fs::path& folder, const std::string& revision) {
  std::set<std::string> named;
  for (const fs::path& ref : files_in(folder / "refs")) named.insert(first_line(ref));
  const std::string current = first_line(folder / "refs" / (revision.empty() ? kMainBranch : revision));
  Paths snapshots = entries_in(folder / "snapshots");
  std::erase_if(snapshots, [&](const fs::path& path) {
    const std::string commit = path.filename().string();
    if (revision.empty() || commit == current || (revision.size() >= 7 && commit.starts_with(revision)))
      return false;
    return revision != kMainBranch || named.contains(commit);
  });
  std::error_code ignored;
  std::ranges::sort(snapshots, std::greater{}, [&](const fs::path& path) {
    return std::pair(path.filename() == current, fs::last_write_time(path, ignored));
  });
  return snapshots;
}

bool is_old_partial(const fs::path& folder, const fs::path& path) {
  return path.lexically_relative(folder).begin()->string().starts_with("unfinished-");
}

Status write_atomically(const fs::path& path, const std::string& text) {
  const fs::path temporary = fmt::format("{}.{}.tmp", path.string(), os::process_id());
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  if (std::ofstream(temporary, std::ios::binary) << text << std::flush) return os::move_file(temporary, path);
  fs::remove(temporary, error);
  return Status::error("cannot write {}", path.string());
}

// Removes a folder if it holds no file at any depth.
void prune(const fs::path& folder) {
  std::error_code ignored;
  if (!fs::is_directory(fs::symlink_status(folder, ignored))) return;
  for (const fs::path& child : entries_in(folder)) prune(child);
  fs::remove(folder, ignored);  // fails unless it is empty
}

fs::path lock_for(const fs::path& folder, const std::string& blob) {
  return folder.parent_path() / ".locks" / folder.filename() / (blob + ".lock");
}

}  // namespace

fs::path token_file() {
  const fs::path chosen = folder_from({{"HF_TOKEN_PATH", ""}});
  return chosen.empty() ? hf_home() / "token" : chosen.parent_path();
}

Result<RepositoryCache> RepositoryCache::open(const std::string& repository) {
  const Paths all = roots();
  if (all.empty()) return Status::error("set HEXATILE_CACHE to a folder for downloads");
  RepositoryCache cache;
  cache.folder_ = all.front() / folder_name(repository);
  for (const Folder& folder : folders_of(repository)) {
    if (!folder.is_old && folder.path.parent_path() == cache.folder_.parent_path())
      cache.folder_ = folder.path;
  }
  return cache;
}

fs::path RepositoryCache::lock(const File& file) const { return lock_for(folder_, file.blob); }

Status RepositoryCache::link(const std::string& commit, const File& file, bool is_new) const {
  const fs::path pointer = snapshot(commit, file);
  std::error_code error;
  fs::create_directories(pointer.parent_path(), error);
  fs::remove(pointer, error);
  if (!is_env_true("HF_HUB_DISABLE_SYMLINKS")) {
    fs::create_symlink(blob(file).lexically_relative(pointer.parent_path()), pointer, error);
    if (fs::exists(pointer, error)) return {};  // Wine reports success without making a link
  }
  // Windows and a phone's shared storage have no links.
  if (!is_new && !fs::copy_file(blob(file), partial(file), fs::copy_options::overwrite_existing, error))
    return Status::error("cannot write {}: {}", partial(file).string(), error.message());
  return os::move_file(is_new ? blob(file) : partial(file), pointer);
}

bool RepositoryCache::links_to_blob(const fs::path& path) const {
  std::error_code ignored;
  return path.string().starts_with(folder_.string()) && fs::is_symlink(path, ignored);
}

Status RepositoryCache::set_ref(const std::string& revision, const std::string& commit) const {
  if (commit.starts_with(revision) && revision.size() >= 7) return {};
  const fs::path ref = folder_ / "refs" / revision;
  return first_line(ref) == commit ? Status{} : write_atomically(ref, commit);
}

std::string RepositoryCache::default_file() const { return first_line(folder_ / kDefaultFile); }

void RepositoryCache::set_default_file(const std::string& name) const {
  std::error_code ignored;
  fs::create_directories(folder_ / "snapshots",
                         ignored);                       // huggingface_hub calls a folder without it corrupt
  (void)write_atomically(folder_ / kDefaultFile, name);  // without it, the next run asks the hub again
}

std::vector<std::string> cached_repositories() {
  std::vector<std::string> names;
  for (const Folder& folder : all_folders()) {
    if (std::ranges::count(names, lower_case(folder.repository), lower_case) == 0)
      names.push_back(folder.repository);
  }
  std::ranges::sort(names, {}, lower_case);
  return names;
}

std::vector<Candidate> cached_files(const std::string& repository, const std::string& revision) {
  std::vector<Candidate> found;
  for (const Folder& folder : folders_of(repository)) {
    if (folder.is_old && !revision.empty() && revision != kMainBranch) continue;
    for (const fs::path& snapshot :
         folder.is_old ? Paths{folder.path} : snapshots_of(folder.path, revision)) {
      std::vector<File> files;
      for (const fs::path& path : files_in(snapshot)) {
        const std::string name = os::to_utf8(path.lexically_relative(snapshot).generic_u8string());
        if (folder.is_old && remove_if_token(path)) continue;
        if (!folder.is_old || (name != "files.json" && !is_old_partial(snapshot, path)))
          files.push_back({.name = name, .bytes = os::size_of(path), .local = path});
      }
      std::ranges::copy_if(group_parts(files), std::back_inserter(found), &Candidate::is_complete);
    }
  }
  return found;
}

Paths unfinished_files(const std::string& repository) {
  Paths found;
  for (const Folder& folder : folders_of(repository)) {
    std::ranges::copy_if(files_in(folder.is_old ? folder.path : folder.path / "blobs"),
                         std::back_inserter(found), [&](const fs::path& path) {
                           return folder.is_old ? is_old_partial(folder.path, path)
                                                : path.extension() == ".incomplete";
                         });
  }
  return found;
}

Result<uint64_t> remove_files(const std::string& repository, const Paths& files) {
  uint64_t freed = 0;
  std::error_code error;
  const auto remove = [&](const fs::path& path) {
    if (!fs::is_symlink(path, error)) freed += os::size_of(path);
    fs::remove(path, error);
    return error ? Status::error("cannot remove {}: {}", path.string(), error.message()) : Status{};
  };
  const auto target_of = [&](const fs::path& path) {
    return (path.parent_path() / fs::read_symlink(path, error)).lexically_normal();
  };
  for (const Folder& folder : folders_of(repository)) {
    std::set<fs::path> blobs;
    for (const fs::path& path : files) {
      if (*path.lexically_relative(folder.path).begin() == "..") continue;
      Result<os::FileLock> lock = os::FileLock();
      if (path.extension() == ".incomplete")
        lock = os::FileLock::acquire(
            lock_for(folder.path, path.filename().string().substr(0, path.filename().string().find('.'))),
            false);
      if (!lock.ok()) return Status::error("another program is downloading from {}", repository);
      if (fs::is_symlink(path, error)) blobs.insert(target_of(path));
      if (Status removed = remove(path); !removed.ok()) return removed;
    }
    for (const fs::path& path : files_in(folder.path / "snapshots")) {
      if (fs::is_symlink(path, error)) blobs.erase(target_of(path));
    }
    for (const fs::path& blob : blobs) {
      if (blob.parent_path() != (folder.path / "blobs").lexically_normal()) continue;
      if (Status removed = remove(blob); !removed.ok()) return removed;
    }
    for (const fs::path& snapshot : entries_in(folder.path / "snapshots")) prune(snapshot);
    for (const fs::path& ref : files_in(folder.path / "refs")) {
      if (!fs::exists(folder.path / "snapshots" / first_line(ref), error)) fs::remove(ref, error);
    }
    // These two files only describe the others.
    const Paths left = files_in(folder.path);
    const auto is_note = [](const fs::path& path) {
      return path.filename() == kDefaultFile || path.filename() == "files.json";
    };
    if (!std::ranges::all_of(left, is_note)) continue;
    for (const fs::path& path : left) fs::remove(path, error);
    prune(folder.path);
  }
  return freed;
}

}  // namespace hexatile::tool::hub

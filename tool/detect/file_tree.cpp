#include "tool/detect/file_tree.h"

#include <deque>
#include <fstream>

#include "os/file.h"
#include "tool/detect/live.h"
#include "tool/text.h"

namespace hexatile::tool::detect {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxLinks = 40;  // as in Linux
constexpr size_t kMaxMatches = 256;

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator next(folder, error), end; !error && next != end; next.increment(error)) {
    names.push_back(os::to_utf8(next->path().filename()));
  }
  std::ranges::sort(names);
  return names;
}

std::optional<fs::path> child_in_any_case(const fs::path& folder, const std::string& name) {
  std::error_code ignored;
  // On Windows a name with one of these would lead outside the folder.
  if (name.find_first_of(":\\") != std::string::npos && fs::path::preferred_separator != '/') return {};
  if (fs::exists(fs::symlink_status(folder / name, ignored))) return folder / name;
  for (const std::string& other : names_in(folder)) {
    if (lower_case(other) == lower_case(name)) return folder / other;
  }
  return {};
}

}  // namespace

std::optional<fs::path> FileTree::locate(std::string_view path) const {
  std::error_code ignored;
  if (is_live()) return fs::exists(path, ignored) ? std::optional<fs::path>(path) : std::nullopt;
  std::vector<fs::path> resolved = {root_};
  std::deque<std::string> pending;
  const auto follow = [&](std::string_view route) {
    if (route.starts_with('/')) resolved.resize(1);
    const std::vector<std::string_view> names = split(route, "/");
    for (auto name = names.rbegin(); name != names.rend(); ++name) pending.emplace_front(*name);
  };
  follow(path);
  for (int links = 0; !pending.empty();) {
    const std::string name = pending.front();
    pending.pop_front();
    if (name == ".." && resolved.size() > 1) resolved.pop_back();
    if (name == "." || name == "..") continue;
    const std::optional<fs::path> child = child_in_any_case(resolved.back(), name);
    if (!child || links > kMaxLinks) return {};
    if (fs::is_symlink(*child, ignored)) {
      ++links;
      follow(fs::read_symlink(*child, ignored).generic_string());
    } else {
      resolved.push_back(*child);
    }
  }
  return resolved.back();
}

std::vector<std::string> FileTree::find(std::string_view pattern) {
  std::vector<std::string> paths = {""};
  for (const std::string_view step : split(pattern, "/")) {
    std::vector<std::string> longer;
    for (const std::string& path : paths) {
      if (step.find('*') == std::string_view::npos) {
        longer.push_back(fmt::format("{}{}{}", path, step.ends_with(':') ? "" : "/", step));
      } else if (const std::optional<fs::path> folder = locate(path + "/")) {
        for (const std::string& name : names_in(*folder)) {
          if (glob_matches(lower_case(step), lower_case(name)) && longer.size() < kMaxMatches) {
            longer.push_back(fmt::format("{}/{}", path, name));
          }
        }
      }
    }
    paths = std::move(longer);
  }
  std::erase_if(paths, [&](const std::string& path) { return !locate(path); });
  for (const std::string& path : paths) seen_.try_emplace(path);
  return paths;
}

std::string FileTree::find_first(std::initializer_list<std::string_view> patterns) {
  for (const std::string_view pattern : patterns) {
    if (const std::vector<std::string> paths = find(pattern); !paths.empty()) return paths.front();
  }
  return {};
}

std::string FileTree::read(const std::string& path, uint32_t limit_mib) {
  std::error_code ignored;
  const std::optional<fs::path> file = locate(path);
  if (!file || !fs::is_regular_file(*file, ignored)) return {};
  const Result<std::string> text = os::read_text(*file, limit_mib);
  if (text.ok()) return seen_[path].text = *text;
  if (!is_live() && error_.ok()) error_ = text.status();
  return {};
}

bool FileTree::is_denied(const std::string& path) {
  std::error_code ignored;
  const std::optional<fs::path> file = locate(path);
  if (!file) return false;
  const fs::perms open_to_users = fs::perms::group_read | fs::perms::others_read;
  return seen_[path].denied =
             is_live() ? !live::may_read(path)
                       : (fs::status(*file, ignored).permissions() & open_to_users) == fs::perms::none;
}

Status FileTree::write_copy(const fs::path& folder) const {
  std::error_code error;
  if (fs::exists(folder, error) && !(fs::is_directory(folder, error) && fs::is_empty(folder, error))) {
    return Status::error("{} exists: name a new or empty folder", folder.string());
  }
  for (const auto& [path, seen] : seen_) {
    // A normalised path without its root cannot lead out of the folder.
    const fs::path target = folder / fs::path(path).lexically_normal().relative_path();
    fs::create_directories(target.parent_path(), error);
    if (error || !(std::ofstream(target, std::ios::binary) << seen.text << std::flush)) {
      return Status::error("cannot write {}", target.string());
    }
    fs::permissions(target, static_cast<fs::perms>(seen.denied ? 0600 : 0644), error);
  }
  return {};
}

}  // namespace hexatile::tool::detect

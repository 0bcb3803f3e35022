#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace hexatile::tool::detect {

// A device's files. Paths are absolute on that device, and use / on every system.
class FileTree {
 public:
  // This machine.
  FileTree() = default;
  // A copy of a device's files. Links are resolved inside `root`, and letter case is ignored.
  explicit FileTree(std::filesystem::path root) : root_(std::move(root)) {}

  bool is_live() const { return root_.empty(); }

  // The paths that exist, sorted. A name in the pattern may hold one *.
  std::vector<std::string> find(std::string_view pattern);
  // The first path that matches any of the patterns, or empty.
  std::string find_first(std::initializer_list<std::string_view> patterns);
  // Empty unless it is a regular file that can be read.
  std::string read(const std::string& path, uint32_t limit_mib = 4);
  // A copy has lost its owners, so there a file is denied only if neither group nor others can read it.
  bool is_denied(const std::string& path);

  // The error of the first file in a copy that was too large or malformed.
  const Status& error() const { return error_; }

  bool nothing_found() const { return seen_.empty(); }

  // Adds a file to what `write_copy` writes, or replaces it there.
  void record(const std::string& path, std::string text) { seen_[path].text = std::move(text); }
  // Copies the files found so far. Those that were not read are written empty.
  Status write_copy(const std::filesystem::path& folder) const;

 private:
  struct Seen {
    std::string text;
    bool denied = false;
  };

  std::optional<std::filesystem::path> locate(std::string_view path) const;

  std::filesystem::path root_;
  std::map<std::string, Seen> seen_;
  Status error_;
};

}  // namespace hexatile::tool::detect

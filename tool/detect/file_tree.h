#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace hexatile::detect {

// All of a file, in UTF-8 whichever byte order mark it has.
Result<std::string> read_text(const std::filesystem::path& path, uint32_t limit_mib);

// A device's files, by their absolute paths on that device, with / between the names.
class FileTree {
 public:
  // This machine.
  FileTree() = default;
  // A copy of a device's files. Links lead where they would on the device, so never out of `root`, and letter
  // case does not matter.
  explicit FileTree(std::filesystem::path root) : root_(std::move(root)) {}

  bool is_live() const { return root_.empty(); }

  // The paths that exist, sorted. A name in the pattern may hold one *.
  std::vector<std::string> find(std::string_view pattern);
  // The first path that fits any of the patterns, or empty.
  std::string find_first(std::initializer_list<std::string_view> patterns);
  // Empty unless it is a regular file that can be read.
  std::string read(const std::string& path, uint32_t limit_mib = 4);
  // In a copy the owners are lost, so only a file that is closed to both group and others is denied.
  bool is_denied(const std::string& path);

  // The first file of a copy that was too large or garbled.
  const Status& trouble() const { return trouble_; }

  bool has_shown_nothing() const { return seen_.empty(); }

  // Adds a file to what `write_copy` writes, or replaces it there.
  void remember(const std::string& path, std::string text) { seen_[path].text = std::move(text); }
  // Writes what was found or read so far. A file that was only found is written empty.
  Status write_copy(const std::filesystem::path& folder) const;

 private:
  struct Seen {
    std::string text;
    bool denied = false;
  };

  std::optional<std::filesystem::path> locate(std::string_view path) const;

  std::filesystem::path root_;
  std::map<std::string, Seen> seen_;
  Status trouble_;
};

}  // namespace hexatile::detect

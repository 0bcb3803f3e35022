#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "tool/plan/model.h"

namespace hexatile::tool {

// A GGUF model in a Hugging Face repository, and its place in our cache. curl does the transfers.
class HubModel {
 public:
  struct File {
    std::string name;  // within the repository
    uint64_t bytes = 0;
    std::string version;
  };

  // OWNER/NAME or OWNER/NAME:TAG, unless that could be a path on this machine.
  static bool is_repository(std::string_view text);

  // Chooses the file. The hub is asked only if that is not in the cache.
  static Result<HubModel> find(std::string_view text);

  bool is_cached() const;
  // Of the first part, once it is cached.
  std::string path() const { return (folder_ / parts_.front().name).string(); }

  // Fetches only the start of each part. download() continues from there.
  Result<plan::Model> read_header() const;
  Status download() const;

 private:
  Status choose_from(const std::filesystem::path& listing, const std::string& tag);
  std::filesystem::path unfinished_path(const File& part) const;
  Status extend(const File& part, uint64_t bytes) const;

  std::string repository_;
  std::filesystem::path folder_;
  std::vector<File> parts_;
};

}  // namespace hexatile::tool

#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "tool/hub/choice.h"

// The model cache, in the layout that huggingface_hub and llama.cpp share:
//
//   ROOT/models--OWNER--NAME/blobs/SHA256             a file's contents
//                            blobs/SHA256.incomplete  a download in progress
//                            snapshots/COMMIT/PATH    a link to the blob, or the file where there are no
//                            links refs/BRANCH              a commit
//   ROOT/.locks/models--OWNER--NAME/SHA256.lock
//
// Version 0.1.0 stored HEXATILE_CACHE/models/OWNER/NAME/PATH. Those files are still read, and never written.
namespace hexatile::tool::hub {

// The file in which `hf auth login` saves the token.
std::filesystem::path token_file();

// One repository's folder in the cache that downloads go to.
class RepositoryCache {
 public:
  static Result<RepositoryCache> open(const std::string& repository);

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path blob(const File& file) const { return folder_ / "blobs" / file.blob; }
  std::filesystem::path partial(const File& file) const { return blob(file).concat(".incomplete"); }
  std::filesystem::path lock(const File& file) const;
  std::filesystem::path snapshot(const std::string& commit, const File& file) const {
    return folder_ / "snapshots" / commit / file.name;
  }

  // Makes a verified blob appear in a snapshot. Where there are no links, a new blob is moved and another is
  // copied.
  Status link(const std::string& commit, const File& file, bool is_new) const;
  bool links_to_blob(const std::filesystem::path& path) const;
  Status set_ref(const std::string& revision, const std::string& commit) const;

  // The file that was chosen for an address without a tag. It is kept so that a change in free memory does
  // not start another download.
  std::string default_file() const;
  void set_default_file(const std::string& name) const;

 private:
  std::filesystem::path folder_;
};

// The repositories in all caches.
std::vector<std::string> cached_repositories();

// A repository's complete files in all caches, the newest version first. An empty revision means all of them.
std::vector<Candidate> cached_files(const std::string& repository, const std::string& revision);

// A repository's unfinished downloads.
std::vector<std::filesystem::path> unfinished_files(const std::string& repository);

// Removes these files, which cached_files() or unfinished_files() gave, with the blobs, refs and folders that
// nothing else uses. Returns the bytes freed.
Result<uint64_t> remove_files(const std::string& repository, const std::vector<std::filesystem::path>& files);

}  // namespace hexatile::tool::hub

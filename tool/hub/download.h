#pragma once

#include <string>
#include <vector>

#include "tool/hub/cache.h"
#include "tool/plan/model.h"

namespace hexatile::tool::hub {

// A repository's files at one commit. An error from a member function with the code kChanged means that the
// hub no longer matches this listing.
class Snapshot {
 public:
  // Lists the files. With `quickly`, it makes one short attempt, because the cache can stand in for the hub.
  static Result<Snapshot> fetch(const Address& address, bool quickly);

  const std::vector<Candidate>& candidates() const { return candidates_; }
  const RepositoryCache& cache() const { return cache_; }
  const std::string& commit() const { return commit_; }

  // Fetches only the start of each part, from which download() continues. The model's path is the one that
  // it will have. If the header came but is not a model's, the code is kUnsupported.
  Result<plan::Model> read_header(const Candidate& candidate) const;
  // Removes what read_header() fetched.
  void discard_header(const Candidate& candidate) const;

  Status check_free_space(const Candidate& candidate) const;

  // Downloads and verifies the parts that the cache lacks, and returns the first one's path. With `recheck`,
  // parts that it already has are verified too, and replaced if they are damaged.
  Result<std::filesystem::path> download(const Candidate& candidate, bool recheck) const;

 private:
  Status extend(const File& part, uint64_t end) const;
  Status download_part(const File& part, bool recheck) const;
  Status verify(const File& part) const;

  Address address_;
  std::string commit_;
  bool is_pinned_ = true;  // false for a mirror that does not name commits, whose files may change under us
  std::vector<Candidate> candidates_;
  RepositoryCache cache_;
};

// Whether a local file has the size and, if the hub gave one, the SHA-256 of the hub's.
Result<bool> has_contents(const std::filesystem::path& path, const File& file);

}  // namespace hexatile::tool::hub

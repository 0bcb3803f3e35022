#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "tool/hub/address.h"

// Decides from names and sizes which of a repository's files an address means.
namespace hexatile::tool::hub {

struct File {
  std::string name;  // the path in the repository
  uint64_t bytes = 0;
  std::string blob{};             // from the hub: the SHA-256 of an LFS file, or else its Git object id
  std::filesystem::path local{};  // set if the file is in a cache

  bool has_sha256() const { return blob.size() == 64; }
};

// One file, or the parts of a split GGUF file.
struct Candidate {
  std::vector<File> parts;
  uint32_t part_count = 1;  // what the parts' names say

  const std::string& name() const { return parts.front().name; }
  bool is_complete() const { return parts.size() == part_count; }
  bool is_gguf() const;
  bool is_projector() const;
  bool is_cached() const { return !parts.front().local.empty(); }
  uint64_t bytes() const;
};

// Joins the parts of split files, and sorts by name.
std::vector<Candidate> group_parts(std::vector<File> files);

// Keeps the first of the candidates that share a name.
std::vector<Candidate> newest_versions(const std::vector<Candidate>& versions);

struct Matches {
  std::vector<Candidate> candidates;  // the best first
  bool is_exact = false;  // the address names a file or a format exactly, so no other file could match better
  bool is_file = false;   // the address names one file, which need not be a model
};

// The candidates that the address may mean. Projectors, importance matrices and draft heads are left out
// unless the address names their file. If nothing matches, the error lists the choices.
Result<Matches> match(const std::vector<Candidate>& all, const Address& address);

// The projector that goes with a model, or null: the nearest by folder and name, and then the best format.
const Candidate* projector_for(const Candidate& model, const std::vector<Candidate>& all);

// "a.gguf, b.gguf", cut to a length that suits a message.
std::string names_of(const std::vector<Candidate>& candidates);

}  // namespace hexatile::tool::hub

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "tool/detect/hardware.h"

// The builds that a device can run, in the format of npu-optimize's runtime catalog.
namespace hexatile::tool::detect {

// Fields that the catalog omits are empty or 0.
struct Runtime {
  std::string id;
  std::string source;
  std::string platform;
  std::string arch;
  std::string backend;
  std::string backend_version;
  std::string version;
  std::string download_url;
  std::string sha256;
  uint64_t size_bytes = 0;
  std::string format;
};

// Ordered by source as in the file, and then by id.
using Catalog = std::vector<Runtime>;

Catalog built_in_catalog();
Result<Catalog> read_catalog(const std::filesystem::path& path);

struct Recommendation {
  std::optional<Runtime> runtime;  // none if the catalog has nothing for this machine
  std::string reason;              // includes why each better backend was not chosen
};

// The `preferred` backend is tried first, whatever the hardware. An unknown name is an error.
Result<Recommendation> recommend(const Catalog& catalog, const Hardware& hardware,
                                 std::string_view preferred = {});

}  // namespace hexatile::tool::detect

#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/status.h"
#include "tool/detect/hardware.h"

// The builds that a device can run, in the format of npu-optimize's runtime catalog.
namespace hexatile::detect {

// What the catalog leaves out is empty or 0.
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

// Sources in the file's order, and within one by id.
using Catalog = std::vector<Runtime>;

Catalog built_in_catalog();
Result<Catalog> read_catalog(const std::filesystem::path& path);

struct Recommendation {
  std::optional<Runtime> runtime;  // none if the catalog has nothing for this machine
  std::string reason;              // also why each better backend was passed over
};

// `preferred` goes first, whatever the hardware. It is an error if no catalog would know that backend.
Result<Recommendation> recommend(const Catalog& catalog, const Hardware& hardware,
                                 std::string_view preferred = {});

}  // namespace hexatile::detect

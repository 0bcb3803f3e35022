#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace hexatile::sim {

// file:///FILE?SYMBOL&_modver=1.0&_dom=cdsp[&_session=N]
struct Uri {
  std::string file;
  std::string symbol;
  uint32_t session = 0;

  static std::optional<Uri> parse(std::string_view text);
};

struct Library {
  std::string path;
  uint32_t version = 0;  // of Hexagon, as in 73
};

// Finds the library on the search path and checks it as the DSP's loader would. Returns 0 or the loader's
// error.
int check_library(const Uri& uri, uint32_t chip_version, Library& library);

}  // namespace hexatile::sim

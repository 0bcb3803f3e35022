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

// Does what the DSP's loader would, short of running the library: the simulator has its own build of the
// same sources. Returns 0 and the library's Hexagon version, or the loader's error.
int check_library(const Uri& uri, uint32_t chip_version, uint32_t& library_version);

}  // namespace hexatile::sim

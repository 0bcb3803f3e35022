#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/settings.h"
#include "tool/doctor/probe.h"

namespace hexatile::tool::doctor {

struct Entry {
  const Step* step;
  const Probe* probe;
  std::optional<Finding> finding;  // empty while the probe runs
};

struct Report {
  std::string version;
  Settings settings;
  std::vector<Entry> entries;

  // Null unless that probe has finished.
  const Finding* find(std::string_view probe) const;
  // Whether its verdict is ok or a warning.
  bool passed(std::string_view probe) const;
  size_t count(Verdict verdict) const;

  // One sentence on where a model would run.
  std::string conclusion() const;
  std::string json() const;
};

// Whether the text is the start of what Report::json() gives.
bool starts_like_a_report(std::string_view text);

std::string_view name_of(Verdict verdict);

}  // namespace hexatile::tool::doctor

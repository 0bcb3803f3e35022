#include "tool/detect/scan.h"

#include "tool/detect/text.h"

namespace hexatile::detect {

void Survey::note(std::string_view topic, std::string_view source, std::string_view finding) {
  hardware.evidence.push_back({std::string(topic), std::string(source), std::string(finding)});
}

bool Survey::name_chip(std::string_view source, std::string_view name) {
  Npu& npu = hardware.npu;
  const Soc* soc = find_soc(name);
  if (name.empty() || npu.known != nullptr || (soc == nullptr && !npu.soc.empty())) return false;
  npu.known = soc;
  const std::string_view after_vendor = halves(name, ',').second;  // in a device tree
  npu.soc = after_vendor.empty() ? std::string(name) : upper_case(after_vendor);
  if (soc != nullptr) npu.soc = part_number(name);
  note("chip", source,
       fmt::format("{}: {}", name, soc != nullptr ? soc->title : std::string_view("not in the chip table")));
  return soc != nullptr;
}

void Survey::hinder(Obstacle obstacle, std::string problem, std::string fix) {
  if (device.obstacle == Obstacle::kNone) device = {obstacle, std::move(problem), std::move(fix)};
}

}  // namespace hexatile::detect

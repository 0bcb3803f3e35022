// usage: detect-only [SYSROOT [CAPTURE]]
//
// `hexatile detect --json` without ggml, which x64 Windows has no other need of.
#include "base/log.h"
#include "sim/settings/settings.h"
#include "tool/detect/report.h"

namespace hexatile::detect {
namespace {

Result<std::string> detect(const char* sysroot, const char* capture) {
  const Result<Settings> settings = sim::full_settings_from_environment();
  if (!settings.ok()) return settings.status();
  const Result<Hardware> hardware = detect_hardware({*settings, sysroot, capture});
  if (!hardware.ok()) return hardware.status();
  return json_report({*hardware, *recommend(built_in_catalog(), *hardware)});
}

}  // namespace
}  // namespace hexatile::detect

int main(int argc, char** argv) try {
  hexatile::detect::serve_as_detection_child();
  const auto report = hexatile::detect::detect(argc > 1 ? argv[1] : "", argc > 2 ? argv[2] : "");
  if (report.ok()) return std::fputs(report->c_str(), stdout) < 0 ? 1 : 0;
  hexatile::log_line(report.status().message());
  return 1;
} catch (const std::exception& error) {
  hexatile::log_line(error.what());
  return 1;
}

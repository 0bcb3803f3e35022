// usage: detect-only [SYSROOT [CAPTURE]]
//
// `hexatile detect --json` without ggml, so that the Wine tests need no Windows build of llama.cpp.
#include "base/log.h"
#include "sim/settings/settings.h"
#include "tool/detect/report.h"

namespace hexatile::tool::detect {
namespace {

Result<std::string> detect(const char* sysroot, const char* capture) {
  const Result<Settings> settings = sim::full_settings_from_environment();
  if (!settings.ok()) return settings.status();
  const Result<Hardware> hardware = detect_hardware({*settings, sysroot, capture});
  if (!hardware.ok()) return hardware.status();
  return json_text(json_report(*hardware, *recommend(built_in_catalog(), *hardware)));
}

}  // namespace
}  // namespace hexatile::tool::detect

int main(int argc, char** argv) try {
  hexatile::os::ChildJob::initialize({argv + 1, argv + argc});
  const auto report = hexatile::tool::detect::detect(argc > 1 ? argv[1] : "", argc > 2 ? argv[2] : "");
  if (report.ok()) return std::fputs(report->c_str(), stdout) < 0 ? 1 : 0;
  hexatile::log_line(report.status().message());
  return 1;
} catch (const std::exception& error) {
  hexatile::log_line(error.what());
  return 1;
}

#include "cli/llama.h"

#include <cstdlib>
#include <sstream>

#include "base/text.h"
#include "cli/process.h"

namespace hexatile::cli {
namespace {

namespace fs = std::filesystem;

// Listing runs the plugin's self-test, which is slow under emulation.
constexpr std::chrono::seconds kListDeadline{120};

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// "  HTP0: description (4096 MiB, 2048 MiB free)"
std::optional<Device> parse_device(std::string_view line) {
  const size_t colon = line.find(": ");
  const size_t memory = line.rfind(" (");
  if (!line.ends_with(" free)") || memory == std::string_view::npos || colon >= memory) return std::nullopt;
  return Device{std::string(trimmed(line.substr(0, colon))),
                std::string(trimmed(line.substr(colon + 1, memory - colon)))};
}

}  // namespace

Result<fs::path> find_llama_program(std::string_view name) {
  if (const fs::path folder = variable("HEXATILE_LLAMA_DIR"); !folder.empty()) {
    if (is_executable(folder / name)) return folder / name;
    return Status::error("HEXATILE_LLAMA_DIR is {}, which has no {}", folder.string(), name);
  }
  std::vector<fs::path> folders = {own_folder(), fs::path(HEXATILE_GGML_PREFIX) / "bin"};
  std::istringstream path(variable("PATH"));
  for (std::string folder; std::getline(path, folder, ':');) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  for (const fs::path& folder : folders) {
    if (is_executable(folder / name)) return folder / name;
  }
  return Status::error("cannot find {}: install llama.cpp, or set HEXATILE_LLAMA_DIR to its folder", name);
}

Result<fs::path> find_plugin() {
  constexpr std::string_view kName = "libggml-hexatile.so";
  const fs::path usual = own_folder().parent_path() / "lib" / kName;
  for (const fs::path& path : {usual, own_folder() / kName}) {
    if (std::error_code error; fs::is_regular_file(path, error)) return path;
  }
  return Status::error("cannot find the plugin, {}", usual.string());
}

Result<DeviceList> list_devices(const fs::path& program) {
  const Result<Finished> listing = run_in_child(
      [&] {
        // These files are for the real run.
        unsetenv("HEXATILE_STATS");
        unsetenv("HEXATILE_PROFILE");
        fmt::print(stderr, "{}\n", execute(program, {"--list-devices"}).message());
        return 1;
      },
      kListDeadline);
  if (!listing.ok())
    return Status::error("{} --list-devices: {}", program.string(), listing.status().message());

  DeviceList list;
  std::istringstream output(listing->output);
  for (std::string line; std::getline(output, line);) {
    if (const std::optional<Device> device = parse_device(line)) {
      list.devices.push_back(*device);
    } else if (listing->exit_code != 0 || line.find("hexatile") != std::string::npos) {
      list.complaint = line;
    }
  }
  if (listing->exit_code != 0) {
    return Status::error("{} failed with code {}: {}", program.string(), listing->exit_code, list.complaint);
  }
  return list;
}

}  // namespace hexatile::cli

#include "tool/llama.h"

#include <sstream>

#include "tool/text.h"

namespace hexatile::tool {
namespace {

namespace fs = std::filesystem;

// Listing runs the NPU's self-test, which is slow under emulation.
constexpr std::chrono::seconds kListTimeout{120};

// Parses "  HTP0: description (4096 MiB, 2048 MiB free)"
std::optional<Device> parse_device(std::string_view line) {
  const size_t colon = line.find(": ");
  const size_t memory = line.rfind(" (");
  if (!line.starts_with("  ") || !trimmed(line).ends_with(')') || memory == std::string_view::npos ||
      colon >= memory)
    return std::nullopt;
  return Device{std::string(trimmed(line.substr(0, colon))),
                std::string(trimmed(line.substr(colon + 1, memory - colon)))};
}

}  // namespace

fs::path llama_prefix() { return os::executable_path().parent_path() / HEXATILE_GGML_PREFIX; }

Result<fs::path> find_llama_program(std::string_view name) {
  if (const fs::path folder = os::get_env("HEXATILE_LLAMA_DIR"); !folder.empty()) {
    if (const auto program = os::find_program(folder, name)) return *program;
    return Status::error("HEXATILE_LLAMA_DIR is {}, which has no {}", folder.string(), name);
  }
  const fs::path own_folder = os::executable_path().parent_path();
  std::vector<fs::path> folders = search_path();
  folders.insert(folders.begin(), {own_folder, llama_prefix() / "bin"});
  for (const fs::path& folder : folders) {
    if (const auto program = os::find_program(folder, name)) return *program;
  }
  return Status::error("cannot find {}: install llama.cpp, or set HEXATILE_LLAMA_DIR to its folder", name);
}

std::optional<fs::path> find_web_page(const fs::path& server) {
  std::error_code error;
  const fs::path folder = fs::canonical(server, error).parent_path().parent_path() /
                          "share/llama.cpp/llama-server/simplechat-legacy-ui";
  return !error && fs::exists(folder / "index.html", error) ? std::optional(folder) : std::nullopt;
}

Result<fs::path> find_plugin() {
  const fs::path own_folder = os::executable_path().parent_path();
  const fs::path usual = own_folder.parent_path() / "lib" / kPluginFile;
  for (const fs::path& path : {usual, own_folder / kPluginFile}) {
    if (std::error_code error; fs::is_regular_file(path, error)) return path;
  }
  return Status::error("cannot find the plugin, {}", usual.string());
}

Result<DeviceList> list_devices(const fs::path& program, os::Environment overrides) {
  // Only the real run may write these two files, and a listing always runs the self-test.
  for (const char* name : {"HEXATILE_STATS", "HEXATILE_PROFILE", device_description::kTestedVariable})
    overrides.emplace_back(name, "");
  const auto listing = os::run_program(program, {"--list-devices"}, kListTimeout, overrides);
  if (!listing.ok())
    return Status::error("{} --list-devices: {}", program.string(), listing.status().message());

  DeviceList list;
  std::istringstream output(listing->output);
  for (std::string line; std::getline(output, line);) {
    if (const std::optional<Device> device = parse_device(line)) {
      list.devices.push_back(*device);
    } else if (listing->exit_code != 0 || line.find("hexatile") != std::string::npos) {
      list.last_message = line;
    }
  }
  if (listing->exit_code != 0) {
    return Status::error("{} failed with code {}: {}", program.string(), listing->exit_code,
                         list.last_message);
  }
  return list;
}

Result<std::vector<Device>> list_our_devices(const fs::path& program, os::Environment overrides) {
  Result<DeviceList> list = list_devices(program, std::move(overrides));
  if (!list.ok()) return list.status();
  std::erase_if(list->devices, [](const Device& device) { return !device.is_ours(); });
  if (!list->devices.empty()) return list->devices;
  return Status::error("{} did not load the plugin{}{}", program.string(),
                       list->last_message.empty() ? "" : ": ", list->last_message);
}

}  // namespace hexatile::tool

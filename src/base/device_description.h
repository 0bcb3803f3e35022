#pragma once

#include <string_view>

// The prefixes of our ggml devices' descriptions. llama.cpp shows the tool nothing else of a device, so these
// are an interface between the plugin and the tool, and must not change.
namespace hexatile::device_description {

inline constexpr std::string_view kOurs = "Hexatile: ";
// One of these follows kOurs unless the device is an NPU.
inline constexpr std::string_view kCpuEngine = "CPU engine";
inline constexpr std::string_view kUnavailable = "unavailable: ";

}  // namespace hexatile::device_description

#pragma once

#include <cstdint>
#include <string_view>

// The prefixes of our ggml devices' descriptions. llama.cpp shows the tool nothing else of a device, so these
// are an interface between the plugin and the tool, and must not change.
namespace hexatile::device_description {

inline constexpr std::string_view kOurs = "Hexatile: ";
// One of these follows kOurs unless the device is an NPU.
inline constexpr std::string_view kCpuEngine = "CPU engine";
inline constexpr std::string_view kUnavailable = "unavailable: ";

// Listing the devices self-tests the NPU. The tool then sets this variable to the engine's description, and
// an engine that opens with the same chip and units skips its own self-test.
inline constexpr const char* kTestedVariable = "HEXATILE_TESTED_ENGINE";

// The plugin allocates logits for a multiple of this many tokens, which the tool's plan counts.
inline constexpr uint32_t kLogitsRowStep = 8;

}  // namespace hexatile::device_description

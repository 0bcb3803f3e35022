#pragma once

#include "base/log.h"
#include "base/status.h"

namespace hexatile::tool {

// Once llama.cpp has started, the tool exits with llama.cpp's code: 0, or 1 on a failure.
enum ExitCode : int {
  kSuccess = 0,
  kLlamaFailed = 1,
  kBadUsage = 2,
  kBadModel = 3,
  kNotInstalled = 4,
  kNoDevice = 5,
  kDoesNotFit = 6,
  kProbeFailed = 7,
};

inline constexpr const char* kExitCodeHelp =
    "Exit codes:\n"
    "  0  success\n"
    "  1  llama.cpp failed\n"
    "  2  a wrong option or setting\n"
    "  3  the model is missing, truncated or not a GGUF file\n"
    "  4  llama.cpp or the plugin is missing, or they do not fit each other\n"
    "  5  the device asked for is not available\n"
    "  6  the model does not fit in memory\n"
    "  7  doctor opened a session on the NPU, but a probe failed";

inline ExitCode fail(ExitCode code, const Status& error) {
  log_line(error.message());
  return code;
}

}  // namespace hexatile::tool

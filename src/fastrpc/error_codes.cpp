#include "fastrpc/error_codes.h"

#include <fmt/format.h>

#include <cstdint>
#include <string_view>

#include "fastrpc/driver.h"
#include "os/env.h"

namespace hexatile::runtime::npu {
namespace {

enum Code : int { kCannotLoad = 0x06, kNoSuchProcess = 39, kNoSuchSymbol = 0x42, kConnectionReset = 104 };
// Without the DSP's offset, the same number means "bad state".
constexpr int kProcessDied = static_cast<int>(0x8000040DU);

struct Known {
  int code;
  std::string_view name;
  std::string_view advice;
};

constexpr std::string_view kUpdate = "update the device's firmware and its NPU driver";
constexpr std::string_view kRestart = "the DSP's process ended; if that persists, restart the device";

constexpr Known kKnown[] = {
    {kProcessDied, "the DSP process died", kRestart},
    {kFailed, "failed", kUpdate},
    {kNoMemory, "no memory", "close other programs that use the NPU"},
    {kCannotLoad, "cannot load", "on Windows it must also be listed in a trusted, signed catalog"},
    {kExpired, "timed out", "on Linux, check that the DSP's shell and its firmware come from one build"},
    {0x0D, "bad state", "another program, or another session of this one, may hold the NPU"},
    {kBadParameter, "bad parameter", "the device may grant fewer sessions; try --sessions 1"},
    {kUnsupported, "unsupported", kUpdate},
    {0x16, "cannot create the process", "this firmware may refuse unsigned code; update it"},
    {0x26, "buffer too small", kUpdate},
    {kNoSuchProcess, "no such process", kRestart},
    {46, "interrupted", kRestart},
    {kNoSuchSymbol, "no such symbol", "it is damaged or from another build; install Hexatile again"},
    {0x43, "refused",
     "on Windows, update the NPU driver and check that the DSP libraries' catalog is signed and trusted"},
    {0x48, "no such mapping", kUpdate},
    {kConnectionReset, "connection reset", kRestart},
    {0x6C, "unsupported request", kUpdate},
    {0x72, "connection refused",
     "on Linux, check that the cdsp remoteproc runs and that you may read /dev/fastrpc-cdsp and "
     "/dev/dma_heap/system; on Windows, update the NPU driver and check the catalog's signature"},
    {0x8A, "no session left", "close other programs that use the NPU, or ask for fewer with --sessions"},
    {0x200, "RPC failure", "on Linux, dmesg may name the cause; otherwise update the NPU driver"},
};

Known lookup(int error) {
  for (const Known& known : kKnown) {
    if (known.code == error || known.code == plain_code(error)) return known;
  }
  return {error, "unknown", kUpdate};
}

}  // namespace

int plain_code(int error) {
  constexpr uint32_t kDspOffset = 0x80000400;
  const uint32_t shifted = static_cast<uint32_t>(error) - kDspOffset;
  return shifted < 0x400 ? static_cast<int>(shifted) : error;
}

bool means_process_is_gone(int error) {
  return error == kProcessDied || error == kNoSuchProcess || error == kConnectionReset;
}

std::string describe_error(int error) {
  return fmt::format("error {:#x} ({})", static_cast<uint32_t>(error), lookup(error).name);
}

std::string advice_for(int error, const std::string& library) {
  std::string advice(lookup(error).advice);
  if (plain_code(error) == kCannotLoad || plain_code(error) == kNoSuchSymbol) {
    advice = fmt::format("{} was sought in {}; {}", library, library_search_path(), advice);
  }
  if (os::get_env("LD_LIBRARY_PATH").find("/vendor/lib64") != std::string::npos) {
    advice += "; take /vendor/lib64 off LD_LIBRARY_PATH, where it hides libraries that the driver needs";
  }
  return advice;
}

}  // namespace hexatile::runtime::npu

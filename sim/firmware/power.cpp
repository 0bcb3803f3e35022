// Requests are read by byte offset, so that this checks the layout of the device program's structs.
#include <bit>

#include "sim/firmware/firmware.h"
#include "sim/units/hmx_unit.h"

namespace hexatile::platform {
namespace {

using namespace sim::units;

enum Type : uint8_t { kHvx = 2, kClientClass = 3, kDcvs2 = 7, kDcvs3 = 12, kHmx = 13, kHmx2 = 14 };

const void* first_client = nullptr;
bool asked_for_clock = false;

// Where the request's fields end, or 0 if this firmware does not know it.
uint32_t request_bytes(uint8_t type) {
  const bool recent = setup.chip_version >= 75;
  switch (type) {
    case kHvx:
    case kClientClass:
    case kHmx:
      return 9;
    case kDcvs2:
      return 23;
    case kDcvs3:
      return recent ? 86 : 0;
    case kHmx2:
      return recent ? 28 : 0;
    default:
      return 0;
  }
}

// Where real firmware stores these options is not published. Here they take reserved words of the request.
int set_option(const char* function, PowerRequest& request, uint32_t offset, uint32_t value) {
  sim::firmware::require_import(function);
  if (request.type != kDcvs3) fail("{} needs a DCVS v3 request", {function});
  if (setup.chip_version < 79) return sim::kOnDsp + sim::kUnsupported;
  request.payload[offset] = static_cast<uint8_t>(value);
  return 0;
}

}  // namespace

int sysmon_set_dcvs_v3_protected_bus_corners(PowerRequest* request, uint8_t enable) {
  return set_option(__func__, *request, 52, enable);
}

int sysmon_set_ddr_perf_mode(PowerRequest* request, uint32_t enable) {
  return set_option(__func__, *request, 56, enable);
}

int HAP_power_set(void* client, PowerRequest* request) {
  if (client == nullptr || (first_client != nullptr && client != first_client)) {
    fail("power requests must all name the same client, and not null");
  }
  first_client = client;
  const auto bytes = std::bit_cast<std::array<uint8_t, sizeof(PowerRequest)>>(*request);
  const uint8_t type = bytes[0];
  if (type == kDcvs2 || type == kDcvs3) asked_for_clock |= bytes[16] != 0 && bytes[20] != 0;
  const uint32_t known_bytes = request_bytes(type);
  if (known_bytes == 0 || (setup.faults.refused_power >> type & 1) != 0)
    return sim::kOnDsp + sim::kUnsupported;
  for (uint32_t i = 1; i < bytes.size(); ++i) {
    if (bytes[i] != 0 && (i < 8 || i >= known_bytes))
      fail("byte {} of a power request of type {} is not zero", {i, type});
  }
  if (type == kDcvs3 && bytes[16] != 0) {
    const bool pins_clocks = bytes[20] != 0;
    if (bytes[84] == 0 || (bytes[85] != 0) != pins_clocks)
      fail("a DCVS v3 vote must turn sleep off while it pins the clocks, and on again after");
  }
  ++report->counters.power_votes;
  if (setup.faults.drop_power != 0) return 0;
  if (type == kHmx) hmx::set_powered(bytes[8] != 0);
  if (type == kHmx2 && bytes[8] != 0) hmx::set_powered(bytes[9] != 0);
  return 0;
}

}  // namespace hexatile::platform

void hexatile::sim::firmware::require_clock_vote() {
  if (units::report->counters.power_votes != 0 && !platform::asked_for_clock) {
    units::fail("a power vote has cancelled the default clock, and no clock vote was made");
  }
}

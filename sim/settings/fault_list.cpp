#include "sim/settings/fault_list.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstring>

#include "base/text.h"

namespace hexatile {
namespace {

bool parse_number(std::string_view text, uint32_t& number) {
  const bool hex = text.starts_with("0x") || text.starts_with("0X");
  if (hex) text.remove_prefix(2);
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, hex ? 16 : 10);
  return error == std::errc() && end == text.data() + text.size();
}

template <uint32_t Faults::* Field>
bool flag(Faults& faults, std::string_view value) {
  faults.*Field = 1;
  return value.empty();
}

template <uint32_t Faults::* Field, uint32_t Min = 0, uint32_t Max = Faults::kNever - 1>
bool number(Faults& faults, std::string_view value) {
  return parse_number(value, faults.*Field) && faults.*Field >= Min && faults.*Field <= Max;
}

// A size with the unit K, M or G, kept in KiB.
template <uint32_t Faults::* Field, uint32_t MaxMiB, bool PowerOfTwo = false>
bool size(Faults& faults, std::string_view value) {
  if (value.empty()) return false;
  const size_t unit = std::string_view("kmg").find(static_cast<char>(std::tolower(value.back())));
  uint32_t count = 0;
  if (unit == std::string_view::npos || !parse_number(value.substr(0, value.size() - 1), count)) return false;
  const uint64_t kib = uint64_t{count} << (10 * unit);
  faults.*Field = static_cast<uint32_t>(kib);
  return kib >= 4 && kib % 4 == 0 && kib <= MaxMiB * 1024ULL && (!PowerOfTwo || (kib & (kib - 1)) == 0);
}

bool add_missing(Faults& faults, std::string_view symbol) {
  const size_t used = std::strlen(faults.missing.data());
  if (symbol.empty() || used + symbol.size() + 2 > faults.missing.size()) return false;
  *std::ranges::copy(symbol, &faults.missing[used]).out = ',';
  return true;
}

bool no_alloc2(Faults& faults, std::string_view value) {
  return value.empty() && add_missing(faults, "rpcmem_alloc2");
}

bool one_session(Faults& faults, std::string_view value) {
  faults.sessions = 1;
  return value.empty();
}

// HMX cannot run unpowered, so refusing everything leaves HVX alone.
bool refuse_power(Faults& faults, std::string_view value) {
  uint32_t type = 0;
  if (!value.empty() && (!parse_number(value, type) || type > 31)) return false;
  faults.refused_power |= value.empty() ? UINT32_MAX : 1U << type;
  return true;
}

using F = Faults;

// clang-format off
constexpr FaultKind kKinds[] = {
  {"seed", "N", "seeds the order in which DMA and HMX work completes", number<&F::seed>},
  {"no-queue", "", "the driver has no dspqueue functions", flag<&F::no_queue>},
  {"queue-error", "CODE", "creating a queue fails with this code", number<&F::queue_error, 1>},
  {"silent-queue", "", "queues open, but packets never reach the DSP", flag<&F::silent_queue>},
  {"slow-host", "N", "the host loses N milliseconds before it writes each packet", number<&F::slow_host_ms, 1>},
  {"callbacks-only", "", "the DSP refuses to import a queue without callbacks", flag<&F::callbacks_only>},
  {"no-alloc2", "", "the driver has no rpcmem_alloc2", no_alloc2},
  {"no-symbol", "NAME", "the driver or the DSP's firmware lacks this function; may be repeated", add_missing},
  {"no-capabilities", "", "every capability query fails", flag<&F::no_capabilities>},
  {"no-hmx-capability", "", "the HMX capabilities read 0, although HMX works", flag<&F::no_hmx_capability>},
  {"no-session-uri", "", "the driver cannot build a session's URI", flag<&F::no_session_uri>},
  {"open-error", "CODE", "opening a session fails with this code", number<&F::open_error, 1>},
  {"open-limit", "N", "only the first N opens succeed", number<&F::open_limit>},
  {"one-session", "", "a second session is refused", one_session},
  {"sessions", "N", "the number of sessions that the driver grants", number<&F::sessions, 1, 8>},
  {"address-space", "SIZE", "what one session can map, as in 64M", size<&F::address_space_kib, 3200>},
  {"buffer-limit", "SIZE", "the largest buffer that the driver allocates", size<&F::buffer_limit_kib, 3200>},
  {"refuse-power", "[TYPE]", "power requests of this type, or all, are refused; may be repeated", refuse_power},
  {"no-hmx", "", "the chip has no HMX", flag<&F::no_hmx>},
  {"bad-hmx", "", "FP16 HMX gives junk", flag<&F::bad_hmx>},
  {"bad-integer-hmx", "", "integer HMX gives junk", flag<&F::bad_integer_hmx>},
  {"bad-dma", "", "DMA corrupts what it moves, so the NPU is of no use", flag<&F::bad_dma>},
  {"hmx-infinity", "", "HMX overflows to infinity instead of saturating", flag<&F::hmx_infinity>},
  {"hvx-units", "N", "the number of HVX contexts", number<&F::hvx_units, 1, 8>},
  {"vtcm", "SIZE", "the size of VTCM", size<&F::vtcm_kib, 16>},
  {"vtcm-page", "SIZE", "VTCM comes in pages of at most this size", size<&F::vtcm_page_kib, 16, true>},
  {"vtcm-reclaim", "N", "another client asks for VTCM back every N commands", number<&F::vtcm_reclaim, 1>},
  {"vtcm-busy", "N", "the first N attempts to acquire VTCM time out", number<&F::vtcm_busy, 1>},
  {"vtcm-kept", "", "the client that asked for VTCM back keeps it until the session ends", flag<&F::vtcm_kept>},
  {"die-after", "N", "the DSP crashes in the batch of model work after the Nth", number<&F::die_after>},
  {"hang-after", "N", "the DSP hangs in the batch of model work after the Nth", number<&F::hang_after>},
  {"die-in-command", "N", "the DSP crashes inside command N of model work, from 0", number<&F::die_in_command>},
  {"hang-in-command", "N", "the DSP hangs inside command N of model work", number<&F::hang_in_command>},
  {"die-in-hmx", "", "the DSP crashes at its first HMX multiply", flag<&F::die_in_hmx>},
  {"hang-in-hmx", "", "the DSP hangs at its first HMX multiply", flag<&F::hang_in_hmx>},
  {"repeat", "", "every new session crashes or hangs likewise, not only the first", flag<&F::repeat>},
  {"wedge", "", "a hang stops the whole DSP: no call to it ever returns", flag<&F::wedge>},
  {"drop-flush", "", "sabotage: the DSP's cache flushes do nothing", flag<&F::drop_flush>},
  {"drop-invalidate", "", "sabotage: the DSP's cache never drops a line", flag<&F::drop_invalidate>},
  {"drop-host-flush", "", "sabotage: the host's cache flushes do nothing", flag<&F::drop_host_flush>},
  {"drop-host-invalidate", "", "sabotage: the host's cache never drops a line", flag<&F::drop_host_invalidate>},
  {"drop-dma-wait", "", "sabotage: descriptors read as done before they are", flag<&F::drop_dma_wait>},
  {"drop-power", "", "sabotage: power votes are accepted and ignored", flag<&F::drop_power>},
  {"coherent", "", "turns the cache models and their checks off, for speed", flag<&F::coherent>},
};
// clang-format on

Status apply_entry(std::string_view entry, Faults& faults) {
  const size_t equals = entry.find('=');
  const std::string_view name = trimmed(entry.substr(0, equals));
  const std::string_view value = equals == std::string_view::npos ? "" : trimmed(entry.substr(equals + 1));
  for (const FaultKind& kind : kKinds) {
    if (kind.name != lower_case(name)) continue;
    if (kind.apply(faults, value)) return {};
    return Status::error("bad fault '{}': expected {} ({})", entry, kind.usage(), kind.help);
  }
  return Status::error("unknown fault '{}': expected {}", name, fault_names());
}

}  // namespace

std::string FaultKind::usage() const {
  if (argument.empty()) return std::string(name);
  if (argument.front() == '[') return fmt::format("{}[={}", name, argument.substr(1));
  return fmt::format("{}={}", name, argument);
}

std::span<const FaultKind> fault_kinds() { return kKinds; }

std::string fault_names() {
  std::string names;
  for (const FaultKind& kind : kKinds) names.append(names.empty() ? "" : ", ").append(kind.usage());
  return names;
}

Result<Faults> parse_faults(std::string_view list) {
  Faults faults;
  while (!list.empty()) {
    const size_t comma = std::min(list.find(','), list.size());
    const std::string_view entry = trimmed(list.substr(0, comma));
    list.remove_prefix(std::min(comma + 1, list.size()));
    if (entry.empty()) continue;
    if (Status status = apply_entry(entry, faults); !status.ok()) return status;
  }
  return faults;
}

}  // namespace hexatile

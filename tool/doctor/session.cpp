// From the machine to a session that answers.
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "tool/detect/hardware.h"
#include "tool/doctor/privacy.h"
#include "tool/doctor/probe_context.h"

namespace hexatile::tool::doctor {
namespace {

namespace rpc = wire::rpc;

constexpr const char* kUpdate = "update the device's firmware and its NPU driver";
constexpr const char* kCloseOthers = "close other programs that use the NPU";

std::string or_unknown(const std::string& text) { return text.empty() ? "unknown" : text; }

// Only fields that are the same on every device of a kind.
Finding detect(Rig& rig) {
  const detect::Hardware machine =
      must(detect::detect_hardware({.settings = rig.settings(), .wants_vulkan = false}));
  const std::string system = fmt::format("{} on {}", name_of(machine.platform), machine.arch);
  if (!machine.npu.present) {
    return {Verdict::kFailed,
            system + ", with no Hexagon NPU",
            {},
            "models run on the CPU engine here; --simulate sm8650 examines a simulated NPU"};
  }
  Finding finding{.detail = fmt::format("{}, {}chip {}", system, rig.is_simulated() ? "simulated " : "",
                                        or_unknown(machine.npu.soc)),
                  .figures = {{"memory_gib", ceil_div<uint64_t>(machine.ram_total_bytes, kGiB)}}};
  if (!machine.npu.usable) {
    finding.verdict = Verdict::kFailed;
    finding.detail += ": " + machine.npu.problem.message;
    finding.fix = machine.npu.problem.fix;
  } else if (!machine.warnings.empty()) {
    finding.verdict = Verdict::kWarning;
    finding.detail += fmt::format(": {}", fmt::join(machine.warnings, "; "));
  }
  return finding;
}

Finding load_driver(Rig& rig) {
  const npu::Driver& driver = rig.driver();
  std::vector<const char*> missing;
  if (driver.rpcmem_alloc2 == nullptr) missing.push_back("rpcmem_alloc2");
  if (driver.remote_session_control == nullptr) missing.push_back("remote_session_control");
  if (driver.remote_handle_control == nullptr) missing.push_back("remote_handle_control");
  if (driver.remote_handle64_control == nullptr) missing.push_back("remote_handle64_control");
  if (!driver.has_queue()) missing.push_back("dspqueue");
  if (missing.empty()) return {.detail = "it has every function that Hexatile can use"};
  return {Verdict::kWarning,
          fmt::format("it lacks {}", fmt::join(missing, ", ")),
          {},
          "Hexatile does without; a newer NPU driver may have more"};
}

Finding ask_chip(Rig& rig) {
  const uint32_t version = rig.capabilities().hexagon_version;
  if (version == 0) return {Verdict::kWarning, "the driver does not say, so the oldest library is tried"};
  Finding finding{.detail = fmt::format("Hexagon v{}", version), .figures = {{"version", version}}};
  if (version < npu::kOldestVersion) {
    finding.verdict = Verdict::kFailed;
    finding.fix = fmt::format("Hexatile needs v{} or later: use --compute cpu or gpu", npu::kOldestVersion);
  }
  return finding;
}

Finding find_library(Rig& rig) {
  const std::string name = npu::library_name(rig.options(Unit::kHvx).library_version);
  for (const std::filesystem::path& folder : folders_in(npu::library_search_path(), ';')) {
    if (std::error_code ignored; std::filesystem::is_regular_file(folder / name, ignored))
      return {.detail = (folder / name).string()};
  }
  return {Verdict::kFailed, fmt::format("{} is not in {}", name, npu::library_search_path())};
}

Finding load_library(Rig& rig) {
  const npu::SessionOptions options = rig.options(Unit::kHvx);
  npu::Process process(rig.driver(), options.timeout);
  const std::string error = process.open(options.library_version, true).message();
  process.stop();
  if (error.empty()) return {.detail = npu::library_name(options.library_version) + " loads unsigned"};
  // The error's advice follows its cause.
  const size_t advice = error.find("; ");
  return {Verdict::kFailed,
          error.substr(0, advice),
          {},
          advice == std::string::npos ? "" : error.substr(advice + 2)};
}

// The queue has its own probe.
std::unique_ptr<npu::Session> open_on_calls(Rig& rig, Unit unit) {
  npu::SessionOptions options = rig.options(unit);
  options.use_queue = false;
  return rig.open_session(options);
}

Finding start_session(Rig& rig) {
  const uint32_t threads = open_on_calls(rig, Unit::kHvx)->target().threads;
  return {.detail = fmt::format("HVX threads: {}", threads), .figures = {{"hvx_threads", threads}}};
}

Finding take_vtcm(Rig& rig) {
  constexpr uint32_t kSmallestKnownKib = 2048;
  const uint32_t kib = std::bit_ceil(open_on_calls(rig, Unit::kHvx)->target().scratch_bytes) / kKiB;
  return {kib < kSmallestKnownKib ? Verdict::kWarning : Verdict::kOk,
          fmt::format("one page of {} KiB", kib),
          {{"page_kib", kib}}};
}

Finding vote_for_clock(Rig& rig) {
  if ((open_on_calls(rig, Unit::kHvx)->refused_votes() & rpc::kClockVote) == 0) return {.detail = "accepted"};
  return {Verdict::kWarning, "refused in every form, so the DSP may run slowly"};
}

Finding lock_hmx(Rig& rig) {
  const auto session = open_on_calls(rig, Unit::kHmx);
  if (session->target().hmx != 0) return {.detail = "powered and locked"};
  if ((session->refused_votes() & rpc::kHmxVote) != 0) {
    return {Verdict::kFailed, "HMX was refused power, so HVX does all the work", {}, kUpdate};
  }
  return {Verdict::kFailed, "HMX is absent or in use, so HVX does all the work"};
}

Finding send_power_requests(Rig& rig) {
  const uint32_t refused = open_on_calls(rig, Unit::kHmx)->refused_votes();
  // v73 is known to refuse 12, and is never sent 14.
  const bool is_recent = rig.options(Unit::kHmx).library_version >= 75;
  Finding finding;
  std::vector<std::string> answers;
  for (const auto& [type, vote] :
       {std::pair{2, rpc::kHvxVote}, {3, rpc::kClassVote}, {12, rpc::kDcvsV3Vote}, {14, rpc::kHmxV2Vote}}) {
    if (type == 14 && !is_recent) continue;
    const bool accepted = (refused & vote) == 0;
    answers.push_back(fmt::format("{} {}", type, accepted ? "accepted" : "refused"));
    if (!accepted && (type != 12 || is_recent)) finding.verdict = Verdict::kWarning;
  }
  finding.detail = fmt::format("request {}", fmt::join(answers, ", "));
  return finding;
}

Finding ping(Rig& rig, npu::Session& session) {
  std::array<double, 33> times{};
  for (double& time : times) {
    time = microseconds_of([&] {
      must(session.send({.kind = rpc::Kind::kPing}));
      must(session.drain());
    });
  }
  std::ranges::sort(times);
  const double median = times[times.size() / 2];
  return rig.timed({.detail = fmt::format("a round trip takes {:.0f} us", median),
                    .figures = {{"round_trip_us", median}}});
}

Finding open_queue(Rig& rig) {
  const auto session = rig.open_session(rig.options(Unit::kHvx));
  Finding finding = ping(rig, *session);
  finding.figures[kQueueIsUsable] = session->link() != rpc::Link::kCalls ? 1 : 0;
  if (session->link() != rpc::Link::kQueue) {
    finding.verdict = Verdict::kWarning;
    finding.detail = fmt::format("{}; {}", session->limitations().front(), finding.detail);
  }
  return finding;
}

}  // namespace

Probes detection_probes() {
  return {{"detect",
           {},
           "Is there an NPU, and does anything known stand in its way?",
           "`hexatile detect` shows the evidence",
           detect}};
}

// These run whatever detection said, since it may be wrong about a device that it has never seen.
Probes driver_probes() {
  return {
      {"driver",
       {},
       "Does the FastRPC driver load?",
       "on a Snapdragon, install the vendor's FastRPC library; `hexatile detect` says where it was sought",
       load_driver},
      {"chip", {"driver"}, "Which Hexagon does the driver report?", kUpdate, ask_chip},
      {"library-file",
       {"chip"},
       "Is this chip's DSP library on the driver's search path?",
       "install Hexatile again, and keep its lib folder beside its bin folder",
       find_library},
  };
}

Probes session_probes() {
  return {
      {"library-load",
       {"library-file"},
       "Does the DSP's loader accept a library that lld linked?",
       kUpdate,
       load_library},
      {"session",
       {"library-load"},
       "Does the device program start, with HVX and VTCM?",
       fmt::format("{}, or else restart the device", kCloseOthers),
       start_session},
      {"vtcm-page",
       {"session"},
       "How large a single page of VTCM is granted?",
       fmt::format("{}; with so little, matmuls are slow", kCloseOthers),
       take_vtcm},
      {"clock-vote", {"session"}, "Is a vote for a high clock accepted?", kUpdate, vote_for_clock},
      {"hmx-lock",
       {"session"},
       "Can HMX be powered and locked?",
       fmt::format("{}; without HMX, models run but prompts are slower", kCloseOthers),
       lock_hmx},
      {"power-requests",
       {"hmx-lock"},
       "Are the newer forms of power request accepted?",
       "the older forms are used instead; attach the report to a bug",
       send_power_requests},
  };
}

Probes transport_probes() {
  return {
      {"calls",
       {"session"},
       "Do plain FastRPC calls carry requests?",
       kUpdate,
       [](Rig& rig) { return ping(rig, *open_on_calls(rig, Unit::kHvx)); }},
      {"queue",
       {"session"},
       "Does a dspqueue carry them?",
       "each token takes a little longer; a newer NPU driver may have a queue that works",
       open_queue},
  };
}

}  // namespace hexatile::tool::doctor

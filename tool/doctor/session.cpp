// Probes of each step from detection to a working session, and of the plugin in llama.cpp.
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "tool/detect/hardware.h"
#include "tool/doctor/probe_context.h"
#include "tool/llama.h"
#include "tool/text.h"

namespace hexatile::tool::doctor {
namespace {

namespace rpc = wire::rpc;

constexpr const char* kUpdate = "update the device's firmware and its NPU driver";
constexpr const char* kCloseOthers = "close other programs that use the NPU";

std::string or_unknown(const std::string& text) { return text.empty() ? "unknown" : text; }

// For privacy, this reports only fields that are the same on every device of one model.
Finding detect(ProbeContext& ctx) {
  const detect::Hardware machine =
      must(detect::detect_hardware({.settings = ctx.settings(), .wants_vulkan = false}));
  const std::string system = fmt::format("{} on {}", name_of(machine.platform), machine.arch);
  if (!machine.npu.present) {
    return {Verdict::kFailed,
            system + ", with no Hexagon NPU",
            {},
            "models run on the CPU engine here; --simulate sm8650 tests a simulated NPU"};
  }
  Finding finding{.detail = fmt::format("{}, {}chip {}", system, ctx.is_simulated() ? "simulated " : "",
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

Finding load_driver(ProbeContext& ctx) {
  const npu::Driver& driver = ctx.driver();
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
          "Hexatile works without them; a newer NPU driver may have more"};
}

Finding ask_chip(ProbeContext& ctx) {
  const uint32_t version = ctx.capabilities().hexagon_version;
  if (version == 0)
    return {Verdict::kWarning,
            "the driver does not report a version, so the v73 library is tried, and then v68's"};
  Finding finding{.detail = fmt::format("Hexagon v{}", version), .figures = {{"version", version}}};
  if (version < npu::kOldestVersion) {
    finding.verdict = Verdict::kFailed;
    finding.fix = fmt::format("Hexatile needs v{} or later: use --compute cpu or gpu", npu::kOldestVersion);
  }
  return finding;
}

Finding find_library(ProbeContext& ctx) {
  const std::string name = npu::library_name(ctx.options(Unit::kHvx).library_version);
  const std::string folders = npu::library_search_path();
  for (const std::filesystem::path folder : split(folders, ";")) {
    if (std::error_code ignored; std::filesystem::is_regular_file(folder / name, ignored))
      return {.detail = (folder / name).string()};
  }
  return {Verdict::kFailed, fmt::format("{} is not in {}", name, folders)};
}

Finding load_library(ProbeContext& ctx) {
  const npu::SessionOptions options = ctx.options(Unit::kHvx);
  npu::Process process(ctx.driver(), options.timeout);
  const std::string error = process.open(options.library_version, true).message();
  process.stop();
  if (error.empty()) return {.detail = npu::library_name(options.library_version) + " loads unsigned"};
  // The message has the form "cause; fix".
  const size_t advice = error.find("; ");
  return {Verdict::kFailed,
          error.substr(0, advice),
          {},
          advice == std::string::npos ? "" : error.substr(advice + 2)};
}

// Opens a session without a dspqueue, which has its own probe.
std::unique_ptr<npu::Session> open_on_calls(ProbeContext& ctx, Unit unit) {
  npu::SessionOptions options = ctx.options(unit);
  options.use_queue = false;
  return ctx.open_session(options);
}

Finding start_session(ProbeContext& ctx) {
  const uint32_t threads = open_on_calls(ctx, Unit::kHvx)->target().threads;
  return {.detail = fmt::format("HVX threads: {}", threads), .figures = {{"hvx_threads", threads}}};
}

Finding take_vtcm(ProbeContext& ctx) {
  constexpr uint32_t kSmallestKnownKib = 2048;
  const uint32_t kib = std::bit_ceil(open_on_calls(ctx, Unit::kHvx)->target().scratch_bytes) / kKiB;
  return {kib < kSmallestKnownKib ? Verdict::kWarning : Verdict::kOk,
          fmt::format("one page of {} KiB", kib),
          {{"page_kib", kib}}};
}

Finding vote_for_clock(ProbeContext& ctx) {
  if ((open_on_calls(ctx, Unit::kHvx)->refused_votes() & rpc::kClockVote) == 0) return {.detail = "accepted"};
  return {Verdict::kWarning, "refused in every form, so the DSP may run slowly"};
}

Finding lock_hmx(ProbeContext& ctx) {
  const auto session = open_on_calls(ctx, Unit::kHmx);
  if (session->target().hmx != 0) return {.detail = "powered and locked"};
  if ((session->refused_votes() & rpc::kHmxVote) != 0) {
    return {Verdict::kFailed, "HMX was refused power, so HVX does all the work", {}, kUpdate};
  }
  return {Verdict::kFailed, "HMX is absent or in use, so HVX does all the work"};
}

Finding send_power_requests(ProbeContext& ctx) {
  const uint32_t refused = open_on_calls(ctx, Unit::kHmx)->refused_votes();
  // v73 is known to refuse request 12, and is never sent request 14.
  const bool is_recent = ctx.options(Unit::kHmx).library_version >= 75;
  Finding finding;
  std::vector<std::string> answers;
  for (const auto& [type, vote] :
       {std::pair{2, rpc::kHvxVote}, {3, rpc::kClassVote}, {12, rpc::kDcvsV3Vote}, {14, rpc::kHmxV2Vote}}) {
    if (type == 14 && !is_recent) continue;
    const bool accepted = (refused & vote) == 0;
    answers.push_back(fmt::format("{} {}", type, accepted ? "accepted" : "refused"));
    if (!accepted && (type != 12 || is_recent)) finding.verdict = Verdict::kWarning;
  }
  if (ctx.options(Unit::kHmx).library_version >= 79) {
    const bool accepted = (refused & rpc::kMemoryVote) == 0;
    answers.push_back(fmt::format("bus and DDR votes {}", accepted ? "accepted" : "refused"));
    if (!accepted) finding.verdict = Verdict::kWarning;
  }
  finding.detail = fmt::format("request {}", fmt::join(answers, ", "));
  return finding;
}

Finding ping(ProbeContext& ctx, npu::Session& session) {
  std::array<double, 33> times{};
  for (double& time : times) {
    time = microseconds_of([&] {
      must(session.send({.kind = rpc::Kind::kPing}));
      must(session.drain());
    });
  }
  std::ranges::sort(times);
  const double median = times[times.size() / 2];
  return ctx.timed({.detail = fmt::format("a round trip takes {:.0f} us", median),
                    .figures = {{"round_trip_us", median}}});
}

Finding open_queue(ProbeContext& ctx) {
  const auto session = ctx.open_session(ctx.options(Unit::kHvx));
  Finding finding = ping(ctx, *session);
  finding.figures[kQueueIsUsable] = session->link() != rpc::Link::kCalls ? 1 : 0;
  if (session->link() != rpc::Link::kQueue) {
    finding.verdict = Verdict::kWarning;
    finding.detail = fmt::format("{}; {}", session->limitations().front(), finding.detail);
  }
  return finding;
}

Finding list_npu(ProbeContext& /*ctx*/) {
  const std::filesystem::path program = must(find_llama_program("llama-completion"));
  const Device device = must(list_our_devices(program, {{"GGML_BACKEND_PATH", must(find_plugin()).string()},
                                                        {"HEXATILE_COMPUTE", "npu"}}))
                            .front();
  return {device.is_npu() ? Verdict::kOk : Verdict::kFailed,
          fmt::format("{}: {}", device.name, device.description)};
}

}  // namespace

Probes detection_probes() {
  return {{"detect",
           {},
           "Is there an NPU, and does detection find a problem with it?",
           "`hexatile detect` shows the evidence",
           detect}};
}

// These do not depend on detection, which may be wrong about an unknown device.
Probes driver_probes() {
  return {
      {"driver",
       {},
       "Does the FastRPC driver load?",
       "on a Snapdragon, install the vendor's FastRPC library; `hexatile detect` says where it looked",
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
       [](ProbeContext& ctx) { return ping(ctx, *open_on_calls(ctx, Unit::kHvx)); }},
      {"queue",
       {"session"},
       "Does a dspqueue carry them?",
       "each token takes a little longer; a newer NPU driver may have a queue that works",
       open_queue},
  };
}

Probes plugin_probes() {
  return {{"plugin",
           {"self-test-hvx"},
           "Does llama.cpp load the plugin, and list the NPU?",
           "install Hexatile again, or build the plugin for your llama.cpp with `make plugin`",
           list_npu}};
}

}  // namespace hexatile::tool::doctor

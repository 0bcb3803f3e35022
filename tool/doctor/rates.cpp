// Probes of the NPU's speed, and of its limits on buffers, address space and sessions.
#include <algorithm>
#include <bit>

#include "fastrpc/error_codes.h"
#include "runtime/profile.h"
#include "runtime/system_memory.h"
#include "tool/doctor/probe_context.h"

namespace hexatile::tool::doctor {
namespace {

namespace rpc = wire::rpc;
using Memory = std::unique_ptr<npu::SharedMemory>;

constexpr uint32_t kRepetitions = 3;

// The best time of a graph with one command, measured by the DSP's clock.
double best_microseconds(ProbeContext& ctx, const TestGraph& graph, Unit unit) {
  ctx.settings().profile = "kept in memory";
  const Npu npu = ctx.open(ctx.options(unit));
  TestGraph::Instance instance = must(graph.instantiate(*npu.engine));
  instance.write_inputs(0);
  uint64_t best = UINT64_MAX;
  for (uint32_t attempt = 0; attempt < kRepetitions; ++attempt) {
    must(instance.run());
    const rpc::Sample sample = runtime::profile::events().back().sample;
    if (unit == Unit::kHmx && sample.counters.matrix_matmuls == 0)
      throw std::runtime_error("the work went to HVX, so HMX was not timed");
    best = std::min(best, sample.end_us - sample.begin_us);
  }
  return static_cast<double>(std::max<uint64_t>(best, 1));
}

// On a chip the matrix is far larger than any cache. The simulator's times mean nothing, so it gets a small
// one.
TestGraph::Shape matrix_shape(const ProbeContext& ctx) {
  return ctx.is_simulated() ? TestGraph::Shape{512, 256} : TestGraph::Shape{4096, 8192};
}

Finding rate(const ProbeContext& ctx, const char* figure, double value, std::string_view unit) {
  return ctx.timed({.detail = fmt::format("{:.3g} {}", value, unit), .figures = {{figure, value}}});
}

Finding time_dma(ProbeContext& ctx) {
  const TestGraph::Shape shape = {ctx.is_simulated() ? 128 * kKiB : 8 * kMiB};
  TestGraph graph;
  const TestGraph::View from = graph.input(Type::kF32, shape);
  graph.add(wire::Op::kCopy, 0,
            {{wire::OneInput::kOut, graph.temporary(Type::kF32, shape)}, {wire::OneInput::kInput, from}});
  return rate(ctx, "gb_per_s", from.extent() / best_microseconds(ctx, graph, Unit::kHvx) / 1e3,
              "GB/s read, and as much written");
}

double weight_bytes_per_microsecond(ProbeContext& ctx, Type type) {
  TestGraph graph;
  const TestGraph::View weights = graph.weights(type, matrix_shape(ctx));
  add_matmul(graph, weights, 1, 0);
  return weights.extent() / best_microseconds(ctx, graph, Unit::kHvx);
}

Finding time_hmx(ProbeContext& ctx, Type type) {
  const uint32_t tokens = ctx.is_simulated() ? 64 : 512;
  const TestGraph::Shape shape = matrix_shape(ctx);
  TestGraph graph;
  add_matmul(graph, graph.weights(type, shape), tokens, 0);
  const double products = static_cast<double>(shape[0]) * shape[1] * tokens;
  return rate(ctx, "gmac_per_s", products / best_microseconds(ctx, graph, Unit::kHmx) / 1e3, "GMAC/s");
}

// Maps a buffer in the driver and on the DSP. False if either has no room.
bool map(npu::Session& session, const npu::SharedMemory& memory) {
  const int error = session.process().share(memory);
  if (error == npu::kExpired) must(Status::error("the DSP hung while mapping a buffer"));
  if (error != 0) {
    must(session.try_request({.kind = rpc::Kind::kPing}));  // a dead DSP gives the same code as a full one
    return false;
  }
  if (must(session.try_request(
          {.kind = rpc::Kind::kMap, .buffer = memory.slot(), .fd = memory.fd(), .bytes = memory.size()})))
    return true;
  session.process().unshare(memory);
  return false;
}

Finding time_mapping(ProbeContext& ctx) {
  const uint32_t mib = ctx.is_simulated() ? 4 : 128;
  const double read_us = mib * kMiB / weight_bytes_per_microsecond(ctx, Type::kQ4_0);
  const Memory memory = must(npu::SharedMemory::allocate(ctx.driver(), size_t{mib} * kMiB, 0));
  const auto session = ctx.open_session(ctx.options(Unit::kHvx));
  double map_us = 1e300;
  double unmap_us = 1e300;
  for (uint32_t attempt = 0; attempt < kRepetitions; ++attempt) {
    map_us = std::min(map_us, microseconds_of([&] {
                        if (!map(*session, *memory))
                          must(Status::error("a buffer of {} MiB cannot be mapped", mib));
                      }));
    unmap_us =
        std::min(unmap_us, microseconds_of([&] {
                   if (!must(session->try_request({.kind = rpc::Kind::kUnmap, .buffer = memory->slot()})) ||
                       session->process().unshare(*memory) != 0) {
                     throw std::runtime_error("a buffer cannot be unmapped");
                   }
                 }));
  }
  const Verdict on_a_chip = map_us + unmap_us < read_us ? Verdict::kOk : Verdict::kWarning;
  return ctx.timed({ctx.is_simulated() ? Verdict::kUnknown : on_a_chip,
                    fmt::format("{} MiB take {:.0f} us to map, {:.0f} to unmap and {:.0f} to read", mib,
                                map_us, unmap_us, read_us),
                    {{"mib", mib}, {"map_us", map_us}, {"unmap_us", unmap_us}, {"read_us", read_us}}});
}

// A driver's buffers cannot be swapped out, so taking more would get other programs killed.
uint32_t spare_mib(const ProbeContext& ctx) {
  constexpr uint64_t kWholeSpace = 4096;
  return ctx.is_simulated() ? kWholeSpace
                            : std::min(kWholeSpace, runtime::system_memory().available / 2 / kMiB);
}

Finding allocate_largest(ProbeContext& ctx) {
  constexpr uint32_t kUsualMib = 256;
  const uint32_t max = std::min(1024U, std::bit_floor(spare_mib(ctx)));
  uint32_t mib = max;
  while (mib != 0 && !npu::SharedMemory::allocate(ctx.driver(), size_t{mib} * kMiB, 0).ok()) mib /= 2;
  const Verdict if_small = mib == max ? Verdict::kUnknown : Verdict::kWarning;
  return {mib < kUsualMib ? if_small : Verdict::kOk,
          fmt::format("{} MiB, {}", mib, mib == max ? "the most that was tried" : "but not twice that"),
          {{"mib", mib}}};
}

Finding fill_address_space(ProbeContext& ctx) {
  constexpr uint32_t kUsualMib = 2900;
  constexpr uint32_t kFinestMib = 4;
  const uint32_t spare = spare_mib(ctx);
  std::vector<Memory> mapped;
  const auto session = ctx.open_session(ctx.options(Unit::kHvx));
  uint32_t total = 0;
  bool is_full = false;
  for (uint32_t mib = 256; mib >= kFinestMib && mapped.size() < rpc::kBufferSlots;) {
    Result<Memory> memory = total + mib <= spare
                                ? npu::SharedMemory::allocate(ctx.driver(), size_t{mib} * kMiB, mapped.size())
                                : Status::error("memory is short");
    is_full = memory.ok() && !map(*session, **memory);
    if (!memory.ok() || is_full) {
      mib /= 2;
    } else {
      mapped.push_back(std::move(*memory));
      total += mib;
    }
  }
  const Verdict if_small = is_full ? Verdict::kWarning : Verdict::kUnknown;
  return {
      total < kUsualMib ? if_small : Verdict::kOk,
      fmt::format("{} MiB{}", total, is_full ? "" : " or more: there was no memory to spare for the rest"),
      {{"mib", total}}};
}

Finding count_sessions(ProbeContext& ctx) {
  npu::SessionOptions options = ctx.options(Unit::kHvx);
  options.share_vtcm = true;
  std::vector<Npu> open;
  std::string refusal;
  try {
    for (; open.size() < kMaxSessions; options.in_default_session = false) open.push_back(ctx.open(options));
  } catch (const std::runtime_error& error) {
    if (open.empty()) throw;
    refusal = fmt::format("; then {}", error.what());
  }
  for (const Npu& each : open) ctx.check(chain_of(2), *each.engine);
  return {.detail = fmt::format("{} open and working{}", open.size(), refusal),
          .figures = {{"sessions", open.size()}}};
}

}  // namespace

Probes rate_probes() {
  Probes probes = {{"dma-rate", {"dma-copy"}, "How fast does DMA copy?", kReportIt, time_dma}};
  for (const Type type : {Type::kQ8_0, Type::kQ4_0}) {
    probes.push_back({fmt::format("decode-rate-{}", info(type).name),
                      {"self-test-hvx"},
                      fmt::format("How fast do DMA and HVX take {} weights for one token?", info(type).name),
                      kReportIt,
                      [type](ProbeContext& ctx) {
                        return rate(ctx, "gb_per_s", weight_bytes_per_microsecond(ctx, type) / 1e3, "GB/s");
                      }});
  }
  for (const Type type : {Type::kF16, Type::kQ4_0}) {
    probes.push_back({fmt::format("hmx-rate-{}", info(type).name),
                      {"self-test-hmx"},
                      fmt::format("How fast does HMX multiply {} weights?", info(type).name),
                      kReportIt,
                      [type](ProbeContext& ctx) { return time_hmx(ctx, type); }});
  }
  probes.push_back({"map-cost",
                    {"self-test-hvx"},
                    "Is mapping and unmapping a buffer cheaper than reading it?",
                    "for a model beyond one session's address space, try --sessions 2",
                    time_mapping});
  return probes;
}

Probes limit_probes() {
  return {
      {"buffer-size",
       {"session"},
       "How large a buffer does the driver allocate?",
       "close other programs to free memory; if that does not help, only small models will load",
       allocate_largest},
      {"address-space",
       {"queue"},
       "How much does one session map?",
       "a larger model is remapped for each token, which is slower; try --sessions 2",
       fill_address_space},
      {"sessions", {"host-cache"}, "How many sessions open?", "use --sessions 1", count_sessions},
  };
}

}  // namespace hexatile::tool::doctor

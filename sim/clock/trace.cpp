#include "sim/clock/trace.h"

#include <array>
#include <fstream>
#include <nlohmann/json.hpp>

#include "sim/clock/clock.h"

namespace hexatile::sim::clock::trace {
namespace {

using Json = nlohmann::json;

constexpr uint32_t kProcess = 2;  // the host's commands are process 1
constexpr double kJoinedGapCycles = 100;
// A thread whose samples are further apart than this slept in between.
constexpr double kMaxSampleCycles = 100 * kSliceCycles;

struct Span {
  std::string name;
  double begin = 0;
  double end = 0;
  double busy = 0;
  bool has_track = false;
};

std::ofstream file;
std::array<Span, kTracks> open_spans;
uint32_t events = 0;

void write(Json event) {
  event["pid"] = kProcess;
  file << (events++ == 0 ? "[" : ",\n") << event.dump(-1, ' ', true, Json::error_handler_t::replace);
}

void close_span(uint32_t track) {
  Span& span = open_spans[track];
  if (span.busy > 0 && events < kMaxEvents) {
    write({{"ph", "X"},
           {"tid", track},
           {"cat", track < kFirstThreadTrack ? "unit" : "thread"},
           {"name", span.name},
           {"ts", microseconds(span.begin)},
           {"dur", microseconds(span.end - span.begin)},
           {"args", {{"busy_us", microseconds(span.busy)}}}});
  }
  span.busy = 0;
}

void extend(uint32_t track, const std::string& track_name, const std::string& name, double begin,
            double end) {
  Span& span = open_spans[track];
  if (!std::exchange(span.has_track, true))
    write({{"ph", "M"}, {"tid", track}, {"name", "thread_name"}, {"args", {{"name", track_name}}}});
  if (span.name != name || begin > span.end + kJoinedGapCycles) close_span(track);
  if (span.busy == 0) span.name = name, span.begin = begin;
  span.end = end;
  span.busy += end - begin;
}

}  // namespace

void open(const std::string& path) {
  file.open(path);
  recording = file.is_open();
  write({{"ph", "M"},
         {"name", "process_name"},
         {"args", {{"name", "NPU units and threads (modelled, not measured)"}}}});
}

void flush() {
  for (uint32_t track = 0; track < kTracks; ++track) close_span(track);
  file << "]\n" << std::flush;
  file.seekp(-2, std::ios::cur);
}

void record_busy(uint32_t track, double begin, double end) {
  static const std::array<std::string, 3> kNames{"DMA", "HMX", "DRAM through L2"};
  const bool is_dma = track >= kFirstDmaTrack;
  const std::string& name = kNames[is_dma ? 0 : track];
  extend(track, is_dma ? "DMA of thread " + std::to_string(track - kFirstDmaTrack) : name, name, begin, end);
}

void sample(uint32_t thread, const char* thread_name, const std::string& function) {
  const uint32_t track = kFirstThreadTrack + thread;
  const auto end = static_cast<double>(now);
  const double last = open_spans[track].end;
  extend(track, std::string(thread_name) + " " + std::to_string(thread), function,
         end > last && end - last < kMaxSampleCycles ? last : end - kSliceCycles, end);
}

void function(const std::string& name, std::span<const PacketTotal> packets) {
  uint64_t runs = 0;
  uint64_t cycles = 0;
  Json listing = Json::array();
  for (const PacketTotal& packet : packets) {
    runs += packet.runs;
    cycles += packet.cycles;
    if (packet.cycles >= 1000) listing.push_back({packet.offset, packet.runs, packet.cycles});
  }
  write({{"ph", "i"},
         {"s", "t"},
         {"tid", kTracks},
         {"cat", "function"},
         {"name", name},
         {"ts", microseconds(now)},
         {"args",
          {{"us", microseconds(cycles)}, {"packets", runs}, {"cycles", cycles}, {"hot_packets", listing}}}});
}

}  // namespace hexatile::sim::clock::trace

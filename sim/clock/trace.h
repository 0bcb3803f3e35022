#pragma once

#include <cstdint>
#include <span>
#include <string>

// What each unit and thread did when, as a JSON array of Trace Events, which Perfetto opens. The file is
// valid JSON after each flush(), because a session is killed without notice.
namespace hexatile::sim::clock::trace {

enum Track : uint32_t {
  kHmxTrack = 1,
  kL2Track,
  kFirstDmaTrack = 100,
  kFirstThreadTrack = 200,
  kTracks = 300
};

// Later events are left out; the totals of functions still count them.
inline constexpr uint32_t kMaxEvents = 2'000'000;

inline bool recording = false;
inline bool is_recording() { return recording; }

void open(const std::string& path);
void flush();

void record_busy(uint32_t track, double begin, double end);
// Times are cycles. Spans that nearly touch are joined.
inline void busy(uint32_t track, double begin, double end) {
  if (recording) record_busy(track, begin, end);
}
// Attributes the time since the thread's last sample to this function.
void sample(uint32_t thread, const char* thread_name, const std::string& function);

struct PacketTotal {
  uint32_t offset;  // in the library
  uint64_t runs;
  uint64_t cycles;
};
void function(const std::string& name, std::span<const PacketTotal> packets);

}  // namespace hexatile::sim::clock::trace

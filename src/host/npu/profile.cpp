#include "host/npu/profile.h"

#include <cstdlib>
#include <fstream>
#include <mutex>

#include "base/log.h"

namespace hexatile::host::npu::profile {
namespace {

struct Recorder {
  std::mutex mutex;
  std::vector<Event> events;
  uint32_t graphs = 0;
  bool is_full = false;
  std::string path;
  std::string engine;
};

Recorder& recorder() {
  static Recorder instance;
  return instance;
}

// Names come from model files, and ggml may cut one inside a UTF-8 sequence, so bytes are escaped singly.
std::string json_string(std::string_view text) {
  std::string out = "\"";
  for (const unsigned char c : text) {
    const bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
    out += is_plain ? std::string(1, static_cast<char>(c)) : fmt::format("\\u{:04x}", c);
  }
  return out + '"';
}

}  // namespace

const char* Event::unit() const {
  return sample.counters.matrix_matmuls + sample.counters.matrix_attentions != 0 ? "HMX" : "HVX";
}

void record(const Plan& plan, std::span<const wire::rpc::Sample> samples) {
  Recorder& self = recorder();
  const std::scoped_lock lock(self.mutex);
  if (self.is_full) return;
  self.is_full = self.events.size() + samples.size() > kMaxEvents;
  if (self.is_full) return warn("the profile is full after {} graphs; later ones are left out", self.graphs);
  for (size_t i = 0; i < samples.size(); ++i) {
    self.events.push_back(
        {self.graphs, device::rules_of(plan.commands[i].op).name, plan.labels[i], samples[i]});
  }
  ++self.graphs;
}

std::vector<Event> events() {
  const std::scoped_lock lock(recorder().mutex);
  return recorder().events;
}

Status write_trace(const std::string& path, const std::string& engine) {
  const std::scoped_lock lock(recorder().mutex);
  std::ofstream file(path);
  file << fmt::format(R"({{"traceEvents":[{{"ph":"M","pid":1,"name":"process_name","args":{{"name":{}}}}})",
                      json_string(engine));
  for (const Event& event : recorder().events) {
    const wire::Counters& counters = event.sample.counters;
    file << ",\n"
         << fmt::format(
                R"({{"ph":"X","pid":1,"tid":1,"name":{},"cat":"{}","ts":{},"dur":{},"args":{{"graph":{},)"
                R"("unit":"{}","dma_read_bytes":{},"dma_written_bytes":{},"flushed_bytes":{}}}}})",
                json_string(event.label), event.op, event.sample.begin_us,
                event.sample.end_us - event.sample.begin_us, event.graph, event.unit(),
                counters.dma_read_bytes, counters.dma_written_bytes, counters.flushed_bytes);
  }
  file << "]}\n";
  file.close();
  return file ? Status() : Status::error("cannot write the profile to {}", path);
}

void write_trace_at_exit(const std::string& path, const std::string& engine) {
  Recorder& self = recorder();
  const std::scoped_lock lock(self.mutex);
  if (self.path.empty()) {
    std::atexit([] {
      if (const Status written = write_trace(recorder().path, recorder().engine); !written.ok()) {
        log_line(written.message());
      }
    });
  }
  self.path = path;
  self.engine = engine;
}

}  // namespace hexatile::host::npu::profile

#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "device/skel/machine.h"
#include "wire/rpc.h"

namespace hexatile::device::skel {

// Executes the host's requests, on any link. For the main thread only.
class Service {
 public:
  // With `release_after_graphs`, VTCM is held only while a graph runs. Call stop() even if this fails.
  wire::rpc::Started start(const wire::rpc::Start& start, bool release_after_graphs);
  void stop();

  wire::rpc::Reply answer(const wire::rpc::Request& request);

  Machine& machine() { return machine_; }
  // Whether more batches of a graph are to come. Its values are in VTCM until then.
  bool is_in_graph() const { return is_in_graph_; }

 private:
  // A program that has been validated. It is read in place, from the host's buffer.
  struct Loaded {
    const wire::rpc::Image* image = nullptr;
    wire::Program program;
    uint32_t buffer = 0;
    bool has_sample_room = false;
  };

  wire::Outcome map(const wire::rpc::Request& request);
  void unmap(uint32_t slot);
  wire::Outcome load(const wire::rpc::Request& request);
  void run(const wire::rpc::Request& request, wire::rpc::Reply& reply);
  wire::Outcome run_commands(const wire::rpc::Request& request, wire::Counters& counters);
  void invalidate_host_writes(const wire::rpc::Request& request);
  bool bind(const Loaded& loaded, Interval commands);
  void flush_whole_cache();

  Machine machine_;
  std::array<wire::Memory, wire::rpc::kBufferSlots> mappings_{};
  std::array<Loaded, wire::rpc::kProgramSlots> programs_{};
  std::array<wire::Memory, wire::kMaxBuffers> bound_{};  // the running program's buffers
  uint64_t flushed_bytes_ = 0;
  uint32_t failed_run_ = wire::kAbsent;
  bool release_after_graphs_ = false;
  bool is_in_graph_ = false;
};

}  // namespace hexatile::device::skel

#pragma once

#include <array>
#include <cstdint>

#include "device/context.h"
#include "device/hmx_queue.h"
#include "device/skel/power.h"
#include "device/skel/vtcm.h"
#include "wire/rpc.h"

namespace hexatile::device::skel {

// The hardware that a session holds: votes, threads, VTCM and HMX. For the main thread only.
class Machine {
 public:
  // Call stop() whether or not this succeeds.
  wire::rpc::Started start(const wire::rpc::Start& start);
  void stop();

  // Gets back whatever was given up. False if VTCM or HMX stays out of reach until the deadline.
  bool wake();
  // Leaves VTCM and HMX to other programs.
  void yield();
  // And lets the clocks fall.
  void doze() { power_.relax_clocks(); }

  bool holds_vtcm() const { return vtcm_.held(); }
  bool is_asked_to_yield() const { return vtcm_.wanted_elsewhere(); }

  Context& context() { return context_; }
  const Target& target() const { return target_; }

  // Tells the host, for good, that this run can no longer be repeated.
  void mark_irreversible(uint32_t run);

 private:
  static constexpr uint32_t kMaxWorkers = 8;

  bool acquire_first(bool with_hmx);
  void attach();
  static bool on_progress(void* machine);
  void beat();
  wire::rpc::Pulse& pulse() const { return *reinterpret_cast<wire::rpc::Pulse*>(pulse_.data); }

  Context context_;
  WorkQueue queue_;
  HmxQueue hmx_;
  std::array<Worker, kMaxWorkers> workers_{};
  Power power_;
  Vtcm vtcm_;
  Target target_;
  wire::Memory pulse_;
  uint64_t timeout_us_ = 0;
  uint64_t last_beat_us_ = 0;
  uint32_t progress_ = 0;
  bool has_vector_unit_ = false;
};

}  // namespace hexatile::device::skel

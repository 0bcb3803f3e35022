#pragma once

#include <cstddef>
#include <cstdint>

namespace hexatile::device::skel {

// One page of VTCM, with HMX if asked. Other programs share both, so they are held only while in use.
class Vtcm {
 public:
  // Finds the largest single page that the system grants now, and holds it.
  bool acquire_largest(bool with_hmx);
  // Takes a page of the same size again, not always at the same address.
  bool reacquire(uint32_t timeout_us) { return acquire(page_bytes_, timeout_us); }
  void release();

  bool held() const { return context_ != 0; }
  // Whether the system has asked for it back.
  bool wanted_elsewhere() const { return __atomic_load_n(&wanted_, __ATOMIC_RELAXED) != 0; }

  uint32_t context() const { return context_; }
  std::byte* data() const { return data_; }
  uint32_t usable_bytes() const;

 private:
  bool acquire(uint32_t bytes, uint32_t timeout_us);

  std::byte* data_ = nullptr;
  uint32_t page_bytes_ = 0;
  uint32_t context_ = 0;
  uint32_t wanted_ = 0;
  bool with_hmx_ = false;
};

}  // namespace hexatile::device::skel

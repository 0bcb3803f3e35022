#pragma once

#include <cstring>
#include <memory>
#include <new>

#include "base/sizes.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace hexatile {

// Memory as the CPU engine keeps weights: resident, on huge pages where the system has them. Its bytes make
// ordinary numbers in every format.
class HugeBuffer {
 public:
  explicit HugeBuffer(size_t bytes) : data_(static_cast<std::byte*>(operator new(bytes, kAlignment))) {
#ifdef __linux__
    madvise(data(), bytes, MADV_HUGEPAGE);
#endif
    std::memset(data(), 0x2C, bytes);
  }

  std::byte* data() const { return data_.get(); }

 private:
  static constexpr std::align_val_t kAlignment{2 * kMiB};
  struct Free {
    void operator()(std::byte* data) const { operator delete(data, kAlignment); }
  };

  std::unique_ptr<std::byte, Free> data_;
};

}  // namespace hexatile

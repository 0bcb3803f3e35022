#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <new>
#include <span>

#include "base/sizes.h"

namespace hexatile::testing {

// An array that ends against a protected page, so that an overrun faults at once.
template <class T>
class Guarded {
 public:
  explicit Guarded(size_t count, size_t alignment = alignof(T)) : count_(count) {
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    const size_t bytes = round_up(count * sizeof(T), alignment);
    const size_t usable = round_up(bytes, page);
    mapped_ = usable + 2 * page;
    void* memory = mmap(nullptr, mapped_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) throw std::bad_alloc();
    base_ = static_cast<std::byte*>(memory);
    mprotect(base_ + page, usable, PROT_READ | PROT_WRITE);
    data_ = reinterpret_cast<T*>(base_ + page + usable - bytes);
  }
  Guarded(const Guarded&) = delete;
  Guarded& operator=(const Guarded&) = delete;
  ~Guarded() { munmap(base_, mapped_); }

  T* data() const { return data_; }
  size_t size() const { return count_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + count_; }
  T& operator[](size_t index) const { return data_[index]; }

 private:
  size_t count_;
  size_t mapped_;
  std::byte* base_;
  T* data_;
};

}  // namespace hexatile::testing

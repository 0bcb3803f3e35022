#pragma once

#include <cstddef>

namespace hexatile::runtime {

// Memory that the host and an engine share. Its address is page-aligned and never changes.
class Buffer {
 public:
  Buffer(std::byte* data, size_t size) : data_(data), size_(size) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  virtual ~Buffer() = default;

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

  // The host reports each of its accesses, from any thread, so that the engine can maintain both sides'
  // caches. A write of part of a cache line counts as a read too.
  virtual void before_host_access(size_t /*offset*/, size_t /*bytes*/) {}
  virtual void after_host_write(size_t /*offset*/, size_t /*bytes*/) {}

 private:
  std::byte* data_;
  size_t size_;
};

}  // namespace hexatile::runtime

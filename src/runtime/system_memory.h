#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/status.h"
#include "runtime/buffer.h"

namespace hexatile::runtime {

// Zeroed pages, which take up memory only once touched. Large ones ask for huge pages.
Result<std::unique_ptr<Buffer>> allocate_pages(size_t bytes);

struct SystemMemory {
  uint64_t available = 0;  // without swapping, counting caches that the system can drop
  uint64_t total = 0;
};

// The NPU has no memory of its own: this is what a model must fit.
SystemMemory system_memory();

}  // namespace hexatile::runtime

#pragma once

#include <vector>

#include "runtime/npu/address_space.h"
#include "runtime/plan.h"

namespace hexatile::runtime::npu {

// Compares the buffers that each command of a plan uses with those that are mapped now.
class MappingSchedule {
 public:
  // `buffers` are the plan's, and `image` holds its program.
  MappingSchedule(const Plan& plan, AddressSpace::Buffers buffers, const SharedMemory& image,
                  const AddressSpace& space)
      : plan_(plan), buffers_(buffers), image_(image), space_(space) {}

  std::vector<const SharedMemory*> missing_for(uint32_t command) const;
  // The first command from `begin` on that uses an unmapped buffer, or the number of commands.
  uint32_t first_with_missing(uint32_t begin) const;
  // The command after `commands` uses unmapped buffers. Returns the command at which to start sharing them.
  uint32_t prefetch_start(Interval commands) const;
  // Every buffer that `commands` use has the distance 0.
  AddressSpace::Distance distances(Interval commands) const;

 private:
  uint32_t size() const { return static_cast<uint32_t>(plan_.commands.size()); }

  const Plan& plan_;
  AddressSpace::Buffers buffers_;
  const SharedMemory& image_;
  const AddressSpace& space_;
};

}  // namespace hexatile::runtime::npu

#pragma once

#include <vector>

#include "runtime/npu/address_space.h"
#include "runtime/plan.h"

namespace hexatile::runtime::npu {

// Which windows a plan's commands need when, against those that are mapped now.
class Itinerary {
 public:
  // `windows` are the plan's buffers, and `image` holds its program.
  Itinerary(const Plan& plan, AddressSpace::Windows windows, const SharedMemory& image,
            const AddressSpace& space)
      : plan_(plan), windows_(windows), image_(image), space_(space) {}

  std::vector<const SharedMemory*> missing_for(uint32_t command) const;
  // From `begin` on; the plan's end if there is none.
  uint32_t first_with_missing(uint32_t begin) const;
  // Of commands that end at one with missing windows, the first of those that run while these are shared.
  uint32_t lead_up_to(Interval commands) const;
  // With all that `commands` use at 0.
  AddressSpace::Distance distances(Interval commands) const;

 private:
  uint32_t size() const { return static_cast<uint32_t>(plan_.commands.size()); }

  const Plan& plan_;
  AddressSpace::Windows windows_;
  const SharedMemory& image_;
  const AddressSpace& space_;
};

}  // namespace hexatile::runtime::npu

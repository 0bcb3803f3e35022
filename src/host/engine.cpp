#include "host/engine.h"

#include "host/cpu_engine.h"

namespace hexatile::host {

Result<std::unique_ptr<Engine>> open_engine(const Settings& settings) {
  if (settings.compute == Compute::kNpu) return Status::error("no NPU was found");
  return open_cpu_engine(settings);
}

}  // namespace hexatile::host

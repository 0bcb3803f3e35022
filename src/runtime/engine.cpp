#include "runtime/engine.h"

#include "base/log.h"
#include "runtime/cpu_engine.h"
#include "runtime/npu/npu_engine.h"

namespace hexatile::runtime {

Result<std::unique_ptr<Engine>> open_engine(const Settings& settings) {
  if (settings.compute == Compute::kCpu) return open_cpu_engine(settings);

  const Result<npu::Driver> driver = npu::load_driver(settings);
  Result<std::unique_ptr<Engine>> engine =
      driver.ok() ? npu::open_npu_engine(settings, *driver) : driver.status();
  if (engine.ok() || settings.compute == Compute::kNpu || engine.status().code() == Status::Code::kFatal)
    return engine;

  // With `auto`, a machine that has no driver at all gets no warning.
  if (driver.status().code() != Status::Code::kNotFound || settings.compute == Compute::kHybrid)
    warn("{}; using the CPU engine", engine.status().message());
  return open_cpu_engine(settings);
}

}  // namespace hexatile::runtime

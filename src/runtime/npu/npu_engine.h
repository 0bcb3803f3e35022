#pragma once

#include <memory>

#include "fastrpc/driver.h"
#include "runtime/engine.h"

namespace hexatile::runtime::npu {

// Opens one session and self-tests it: with HMX, else with HVX alone. An error says why the NPU cannot be
// used at all. After a crash or a hang the engine goes on in a new session, or on the CPU engine.
Result<std::unique_ptr<Engine>> open_npu_engine(const Settings& settings, const Driver& driver);

class Session;

struct HmxUnits {
  bool fp16 = true;
  bool integer = true;
};

// For diagnosis: an engine that uses only this session, with no self-test, no recovery and no fall-back.
std::unique_ptr<Engine> npu_engine_for_session(const Settings& settings, const Driver& driver,
                                               std::unique_ptr<Session> session, HmxUnits units = {});

}  // namespace hexatile::runtime::npu

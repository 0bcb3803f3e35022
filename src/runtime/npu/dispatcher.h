#pragma once

#include <array>
#include <memory>
#include <vector>

#include "runtime/engine.h"
#include "runtime/npu/address_space.h"
#include "runtime/npu/buffers.h"
#include "runtime/npu/session.h"

namespace hexatile::runtime::npu {

// Runs plans in one session. A plan is uploaded and validated once; after that a run is a few small
// requests. For one thread at a time.
class Dispatcher {
 public:
  // DMA runs ahead only within a batch.
  static constexpr uint32_t kBatchCommands = 4096;

  Dispatcher(const Driver& driver, BufferPool& pool, std::unique_ptr<Session> session)
      : driver_(driver), pool_(pool), session_(std::move(session)), space_(*session_) {}
  ~Dispatcher() { session_->close(); }

  Session& session() const { return *session_; }
  uint64_t address_space_bytes() const { return space_.budget(); }

  // The plan must be for the session's target. `flags` are wire::rpc::RunFlags for every batch.
  Result<wire::Counters> run(const Plan& plan, uint32_t flags, const RunOptions& options = {});
  // Whether the last run got as far as Plan::first_irreversible. Valid once the session is closed.
  bool has_begun_irreversible_work() const {
    return run_ != 0 && session_->heartbeat().irreversible_run == run_;
  }

  // Unmaps the memory and drops the programs that use it. Call it before freeing the memory.
  void forget(const SharedMemory& memory);

 private:
  struct Program {
    uint64_t plan_id = 0;
    uint64_t last_use = 0;  // 0 while the slot holds no plan
    std::unique_ptr<SharedMemory> image;
    uint32_t image_bytes = 0;  // without samples
    std::vector<const SharedMemory*> buffers;
    bool is_loaded = false;
  };

  // One run of some of a program's commands.
  struct Run {
    Interval commands;
    uint32_t first_irreversible;  // or wire::kAbsent
    uint32_t flags;
  };

  Result<Program*> find_or_upload(const Plan& plan, bool profiled);
  Status upload(const Plan& plan, bool profiled, Program& program);
  Status load(const Plan& plan, Program& program);
  Status send_commands(const Plan& plan, const Program& program, const Run& run);
  wire::rpc::Request batch(const Program& program, const Run& run, Interval commands);
  Status collect(const Plan& plan, wire::Counters& counters);

  const Driver& driver_;
  BufferPool& pool_;
  std::unique_ptr<Session> session_;
  AddressSpace space_;
  std::array<Program, wire::rpc::kProgramSlots> programs_;
  uint64_t uses_ = 0;
  uint32_t run_ = 0;
};

}  // namespace hexatile::runtime::npu

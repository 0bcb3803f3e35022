// Probes of the driver behaviour that recovery from a crash or a hang relies on.
#include <cstring>

#include "fastrpc/error_codes.h"
#include "tool/doctor/probe_context.h"

namespace hexatile::tool::doctor {
namespace {

namespace rpc = wire::rpc;
using namespace std::chrono_literals;

// How a session is ended: by session request 6 or 9, or by closing its last handle.
enum class Ending : uint8_t { kKill, kClose };

// Starts a long call, times it out as after a hang, and ends the session in the given way. It replaces
// the driver's function pointers, so a process can have only one instance.
class AbandonedSession {
 public:
  AbandonedSession(ProbeContext& ctx, Ending ending) : real_(ctx.driver()), ending_(ending) {
    self_ = this;
    ctx.driver().remote_handle64_invoke = invoke;
    if (real_.remote_session_control != nullptr) ctx.driver().remote_session_control = control;
    npu::SessionOptions options = ctx.options(Unit::kHvx);
    options.use_queue = false;
    npu_ = ctx.open(options);

    data_ = graph_.input(Type::kF32, {4096, 256});
    for (uint32_t i = 0; i < 100; ++i) {
      graph_.add(wire::Op::kUnary, wire::Unary{wire::Unary::Kind::kGeluErf},
                 {{wire::Unary::kOut, data_}, {wire::Unary::kInput, data_}});
    }
    instance_ = must(graph_.instantiate(*npu_.engine));
    instance_.write_inputs(0);
    const Status ran = instance_.run();
    if (!call_.valid()) must(ran);
    was_busy_ = call_.wait_for(0s) != std::future_status::ready;

    const bool has_ended = npu_.session->close();
    ctx.driver() = real_;
    if (!has_ended) throw std::runtime_error("the session can be neither killed nor closed");
    if (call_.wait_for(std::max(options.timeout, npu::kMinCallTimeout)) != std::future_status::ready)
      throw std::runtime_error("a call was still pending after its session had ended");
    was_busy_ = was_busy_ && call_.get() != 0;
  }

  std::optional<int> answer() const { return answer_; }
  bool was_busy() const { return was_busy_; }

  // Whether opening a session, which empties the DSP's cache, changes what the host has since written.
  bool is_corrupted_by_next_session(ProbeContext& ctx, uint32_t round) {
    instance_.write_inputs(round);
    const std::vector<float> written = instance_.read(data_);
    ctx.open_session(ctx.options(Unit::kHvx));
    return instance_.read(data_) != written;
  }

 private:
  static int invoke(uint64_t handle, uint32_t scalars, npu::RemoteArgument* arguments) {
    rpc::Request request;
    if (scalars == rpc::scalars(rpc::Method::kSubmit, 1, 1))
      std::memcpy(&request, arguments[0].data, sizeof(request));
    if (request.kind != rpc::Kind::kRun)
      return self_->real_.remote_handle64_invoke(handle, scalars, arguments);
    self_->call_ = self_->thread_.post(
        npu::invocation(self_->real_, handle, rpc::Method::kSubmit, request, std::make_shared<rpc::Reply>()));
    self_->call_.wait_for(10ms);
    return npu::kExpired;
  }

  // Closing is tried only when killing is refused.
  static int control(uint32_t request, void* data, uint32_t bytes) {
    const bool kills = request == 6 || request == 9;
    if (kills && self_->ending_ == Ending::kClose) return npu::kUnsupported;
    const int error = self_->real_.remote_session_control(request, data, bytes);
    if (kills) self_->answer_ = error;
    return error;
  }

  static inline AbandonedSession* self_ = nullptr;
  const npu::Driver real_;
  const Ending ending_;
  npu::RpcThread thread_;
  std::future<int> call_;
  std::optional<int> answer_;
  bool was_busy_ = false;
  Npu npu_{};
  TestGraph graph_;
  TestGraph::View data_{};
  TestGraph::Instance instance_;
};

constexpr const char* kTooQuick = "the DSP was no longer busy when its session ended";

Finding end_session(ProbeContext& ctx, Ending ending) {
  const AbandonedSession session(ctx, ending);
  ctx.check(chain_of(2), Unit::kHvx);
  if (ending == Ending::kKill && session.answer() != 0) {
    return {Verdict::kWarning, fmt::format("the driver {}, but the session ended another way",
                                           session.answer() ? "gave " + npu::describe_error(*session.answer())
                                                            : "takes no requests")};
  }
  if (!session.was_busy()) return {Verdict::kUnknown, kTooQuick};
  return {.detail = "the pending call ended, and a new session works"};
}

Finding leave_dirty_lines(ProbeContext& ctx) {
  AbandonedSession session(ctx, Ending::kKill);
  if (!session.is_corrupted_by_next_session(ctx, 1)) {
    return session.was_busy() ? Finding{.detail = "none outlived the session"}
                              : Finding{Verdict::kUnknown, kTooQuick};
  }
  if (session.is_corrupted_by_next_session(ctx, 2))
    return {Verdict::kFailed, "some outlived the next session too"};
  return {Verdict::kWarning, "some stayed until the next session emptied the cache"};
}

Finding watch_heartbeat(ProbeContext& ctx) {
  const Npu npu = ctx.open(ctx.options(Unit::kHvx));
  const TestGraph graph = chain_of(64);
  ctx.check(graph, *npu.engine, 1);
  const uint32_t before = npu.session->heartbeat().ticks;
  std::this_thread::sleep_for(20ms);  // two heartbeat periods
  ctx.check(graph, *npu.engine, 1);
  if (npu.session->heartbeat().ticks == before)
    return {Verdict::kFailed, "it does not advance while the DSP works"};
  return {.detail = "it advances while the DSP works"};
}

}  // namespace

Probes recovery_probes() {
  constexpr const char* kRestart = "if the DSP ever hangs, restart the program; attach the report to a bug";
  return {
      {"pulse",
       {"host-cache"},
       "Does the host see the heartbeat that distinguishes long work from a hang?",
       "raise --timeout-ms, and attach the report to a bug",
       watch_heartbeat},
      {"session-kill",
       {"host-cache"},
       "Does request 6, or else 9, end a busy session and its pending call?",
       kRestart,
       [](ProbeContext& ctx) { return end_session(ctx, Ending::kKill); }},
      {"session-close",
       {"host-cache"},
       "Does closing its last handle end a busy session and its pending call?",
       kRestart,
       [](ProbeContext& ctx) { return end_session(ctx, Ending::kClose); }},
      {"dead-cache",
       {"session-kill"},
       "Are a dead session's dirty cache lines discarded?",
       "after a message that the DSP crashed, restart the program; attach the report to a bug",
       leave_dirty_lines},
  };
}

}  // namespace hexatile::tool::doctor

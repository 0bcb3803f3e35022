#include "runtime/npu/dispatcher.h"

#include <algorithm>
#include <cstring>

#include "runtime/npu/mapping_schedule.h"
#include "runtime/profile.h"
#include "runtime/stats.h"

namespace hexatile::runtime::npu {
namespace {

namespace rpc = wire::rpc;

// Images grow in steps, so that a slot's memory usually serves its next plan too.
constexpr size_t kImageStep = 16 * size_t{kKiB};

uint32_t samples_offset(uint32_t image_bytes) { return round_up(image_bytes, kVectorBytes); }

}  // namespace

Result<wire::Counters> Dispatcher::run(const Plan& plan, uint32_t flags, const RunOptions& options) {
  // Run numbers skip 0, which a fresh heartbeat holds, and kAbsent, which the DSP reserves.
  run_ = run_ % (wire::kAbsent - 1) + 1;
  const bool profiled = (flags & rpc::kProfiled) != 0;
  const bool is_part = options.whole != nullptr && options.whole->target == plan.target;
  const Plan& whole = is_part ? *options.whole : plan;
  const Result<Program*> found = find_or_upload(whole, profiled);
  if (!found.ok()) return found.status();
  Program& program = **found;
  if (Status loaded = load(whole, program); !loaded.ok()) return loaded;

  const uint32_t first = is_part ? options.first_command : 0;
  const auto count = static_cast<uint32_t>(plan.commands.size());
  const Run run{{first, first + count},
                plan.first_irreversible == wire::kAbsent ? wire::kAbsent : first + plan.first_irreversible,
                flags};
  if (Status sent = send_commands(whole, program, run); !sent.ok()) return sent;
  if (options.while_waiting) options.while_waiting();
  wire::Counters counters;
  if (Status done = collect(whole, counters); !done.ok()) return done;

  if (profiled) {
    const size_t offset = samples_offset(program.image_bytes) + first * sizeof(rpc::Sample);
    program.image->invalidate(offset, count * sizeof(rpc::Sample));
    profile::record(plan, {reinterpret_cast<const rpc::Sample*>(program.image->data() + offset), count});
  }
  return counters;
}

Status Dispatcher::collect(const Plan& plan, wire::Counters& counters) {
  const Result<rpc::Reply> reply = session_->drain();
  if (!reply.ok()) return reply.status();
  counters += reply->counters;
  return reply->outcome.ok() ? Status() : plan.status_of(reply->outcome);
}

Status Dispatcher::send_commands(const Plan& plan, const Program& program, const Run& run) {
  space_.mark_used(program.buffers);
  space_.mark_used(std::array<const SharedMemory*, 1>{program.image.get()});
  const MappingSchedule schedule(plan, program.buffers, *program.image, space_);
  for (uint32_t begin = run.commands.begin; begin < run.commands.end;) {
    for (const SharedMemory* buffer : schedule.missing_for(begin)) {
      if (Status mapped = space_.map(*buffer, schedule.distances({begin, begin + 1})); !mapped.ok())
        return mapped;
    }
    // The next unmapped buffer is shared while the DSP runs the batch before it.
    const uint32_t stop = std::min(schedule.first_with_missing(begin), run.commands.end);
    const uint32_t lead = stop == run.commands.end ? stop : schedule.prefetch_start({begin, stop});
    uint32_t end = std::min(begin + kBatchCommands, begin < lead ? lead : stop);
    if (begin < run.first_irreversible) end = std::min(end, run.first_irreversible);
    const rpc::Request request = batch(program, run, {begin, end});
    Status sent = begin < lead ? session_->send(request)
                               : space_.send_and_prepare(request, schedule.missing_for(stop),
                                                         schedule.distances({begin, stop + 1}));
    if (!sent.ok()) return sent;
    begin = end;
  }
  return {};
}

rpc::Request Dispatcher::batch(const Program& program, const Run& run, Interval commands) {
  rpc::Request request{.kind = rpc::Kind::kRun,
                       .program = program.image->slot(),
                       .run = run_,
                       .flags = run.flags,
                       .begin = commands.begin,
                       .end = commands.end};
  if (commands.begin == run.commands.begin) pool_.take_writes(request);
  if (commands.begin == run.first_irreversible) request.flags |= rpc::kIrreversible;
  if (commands.end == run.commands.end) request.flags |= rpc::kEndsGraph;
  return request;
}

Result<Dispatcher::Program*> Dispatcher::find_or_upload(const Plan& plan, bool profiled) {
  auto program = std::ranges::find_if(
      programs_, [&](const Program& known) { return known.last_use != 0 && known.plan_id == plan.id; });
  if (program == programs_.end()) {
    program = std::ranges::min_element(programs_, {}, &Program::last_use);
    if (Status uploaded = upload(plan, profiled, *program); !uploaded.ok()) return uploaded;
  }
  program->last_use = ++uses_;
  return &*program;
}

Status Dispatcher::upload(const Plan& plan, bool profiled, Program& program) {
  program.last_use = 0;
  program.is_loaded = false;
  program.buffers.clear();
  if (plan.buffers.size() > wire::kMaxBuffers) return Status::error("the graph uses too many buffers");
  const std::vector<std::byte> bytes = plan.serialise();
  program.image_bytes = static_cast<uint32_t>(sizeof(rpc::Image) + bytes.size());
  rpc::Image header{.program_bytes = static_cast<uint32_t>(bytes.size()),
                    .samples_offset = samples_offset(program.image_bytes)};
  for (Buffer* buffer : plan.buffers) {
    const auto* own = dynamic_cast<const NpuBuffer*>(buffer);
    if (own == nullptr || &own->pool() != &pool_)
      return Status::error("the graph uses another device's buffer");
    program.buffers.push_back(&own->memory());
    header.buffers[header.buffer_count++] = {own->memory().slot(), static_cast<uint32_t>(own->size())};
  }
  for (uint32_t command = 0; command < plan.commands.size(); ++command) {
    plan.for_each_output(command, [&](const wire::Tensor& out) {
      static_cast<NpuBuffer*>(plan.buffers[out.buffer])->expect_device_writes();
    });
  }

  const size_t needed = header.samples_offset + (profiled ? plan.commands.size() * sizeof(rpc::Sample) : 0);
  if (program.image == nullptr || program.image->size() < needed) {
    if (program.image != nullptr) {
      if (Status unmapped = space_.unmap(*program.image); !unmapped.ok()) return unmapped;
    }
    const auto slot = static_cast<uint32_t>(&program - programs_.data());
    auto image = SharedMemory::allocate(driver_, round_up(needed, kImageStep), slot);
    if (!image.ok()) return image.status();
    program.image = std::move(*image);
  }
  // An earlier plan's samples may lie where this one goes.
  if (profiled) program.image->invalidate(0, program.image_bytes);
  std::memcpy(program.image->data(), &header, sizeof(header));
  std::memcpy(program.image->data() + sizeof(header), bytes.data(), bytes.size());
  program.image->flush(0, program.image_bytes);
  program.plan_id = plan.id;
  stats::add("npu.uploads");
  return {};
}

Status Dispatcher::load(const Plan& plan, Program& program) {
  // The DSP forgets a program whose image is unmapped.
  if (program.is_loaded && space_.is_mapped(*program.image)) return {};
  program.is_loaded = false;
  const uint32_t slot = program.image->slot();
  const auto other_programs_first = [](uint32_t other) { return other < rpc::kProgramSlots ? 2U : 1U; };
  if (Status mapped = space_.map(*program.image, other_programs_first); !mapped.ok()) return mapped;
  Status status = session_->send(
      {.kind = rpc::Kind::kLoad, .buffer = slot, .bytes = program.image_bytes, .program = slot});
  wire::Counters none;
  if (status.ok()) status = collect(plan, none);
  program.is_loaded = status.ok();
  return status;
}

void Dispatcher::forget(const SharedMemory& memory) {
  for (Program& program : programs_) {
    if (std::ranges::find(program.buffers, &memory) != program.buffers.end()) program.last_use = 0;
  }
  // A failed session cannot unmap, so it is ended. The next run opens a new one.
  if (!space_.unmap(memory).ok() || session_->has_failed()) session_->close();
}

}  // namespace hexatile::runtime::npu

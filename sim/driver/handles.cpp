// remote_handle64_open, _invoke and _close.
#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "sim/driver/driver.h"
#include "sim/driver/library.h"
#include "sim/settings/settings.h"

namespace hexatile::sim {
namespace {

// Our device programs lie beside this library.
std::string program_for(const Driver& state) {
  if (!state.program.empty()) return state.program;
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&program_for), &self);
  return std::filesystem::path(self.dli_fname)
      .replace_filename(
          fmt::format("hexatile-sim-{}", state.engine == Engine::kNative ? "native" : "emulator"));
}

std::vector<std::string> command_for(Engine engine, const std::string& program, const Library& library,
                                     uint32_t session) {
  if (engine == Engine::kNative) return {program};
  const char* profile = std::getenv("HEXATILE_PROFILE");
  if (profile == nullptr || *profile == 0) return {program, library.path};
  return {program, library.path, unit_trace_path(profile, session)};
}

void on_exit(Domain& domain, Session& session, const std::string& rule) {
  Driver& state = driver();
  std::vector<std::shared_ptr<HostQueue>> to_notify;
  {
    const std::scoped_lock lock(state.mutex);
    state.on_session_exit(domain, session, rule);
    for (const auto& [key, queue] : state.queues) {
      if (queue->session.get() == &session && queue->on_error != nullptr) to_notify.push_back(queue);
    }
  }
  for (const auto& queue : to_notify) queue->on_error(queue.get(), kProcessDied, queue->context);
}

int prepare_session(Driver& state, const Uri& uri) {
  if (uri.session >= state.session_limit()) return kNoSession;
  if (state.faults.open_error != 0) return static_cast<int>(state.faults.open_error);
  if (state.totals.opens >= state.faults.open_limit) return kNoSession;
  Domain& domain = state.domains[uri.session];
  Library library;
  if (!domain.unsigned_code) return kOnDsp + kCannotLoad;
  if (const int error = check_library(uri, state.chip->version, library)) return error;
  if (domain.session != nullptr) return 0;

  const std::string program = program_for(state);
  if (std::error_code ignored; !std::filesystem::exists(program, ignored))
    return state.report_violation("the simulator's " + program + " is missing");
  auto session = Session::start(
      command_for(state.engine, program, library, uri.session), state.setup_for(domain, library.version),
      [&domain](Session& ended, const std::string& rule) { on_exit(domain, ended, rule); });
  if (!session.ok()) return state.report_violation(session.status().message());
  domain.session = std::move(*session);
  return 0;
}

}  // namespace

HEXATILE_EXPORT int remote_handle64_open(const char* name, uint64_t* handle) noexcept {
  contact_dsp();
  Driver& state = driver();
  const std::optional<Uri> uri = Uri::parse(name);
  std::unique_lock lock(state.mutex);
  if (state.chip == nullptr || !uri) return kBadParameter;
  if (const int error = prepare_session(state, *uri)) return error;
  Domain& domain = state.domains[uri->session];
  const std::shared_ptr<Session> session = domain.session;
  lock.unlock();

  auto length = static_cast<int32_t>(std::strlen(name) + 1);
  const std::array<Argument, 2> arguments{
      {{&length, sizeof(length)}, {const_cast<char*>(name), static_cast<size_t>(length)}}};
  uint64_t on_dsp = 0;
  const int error = call(domain, session, on_dsp, kOpenScalars, arguments.data());

  lock.lock();
  if (error == 0) {
    *handle = ++state.last_id;
    state.handles[*handle] = {&domain, on_dsp};
    ++state.totals.opens;
  }
  const bool unused = !state.is_in_use(domain);
  lock.unlock();
  if (unused) close_domain(domain);
  return error;
}

HEXATILE_EXPORT int remote_handle64_invoke(uint64_t handle, uint32_t scalars, Argument* arguments) noexcept {
  contact_dsp();
  Driver& state = driver();
  std::unique_lock lock(state.mutex);
  const auto found = state.handles.find(handle);
  if (found == state.handles.end()) return state.report_violation("a call on a handle that is not open");
  const uint32_t method = scalars >> 24;
  if (method < 2 || method > 30 || (scalars & 0xFF) != 0) {
    return state.report_violation("a call must use a method from 2 to 30, no attribute and no handles");
  }
  Handle open = found->second;
  const std::shared_ptr<Session> session = open.domain->session;
  lock.unlock();
  return call(*open.domain, session, open.on_dsp, scalars, arguments);
}

HEXATILE_EXPORT int remote_handle64_close(uint64_t handle) noexcept {
  contact_dsp();
  Driver& state = driver();
  std::unique_lock lock(state.mutex);
  const auto entry = state.handles.extract(handle);
  if (entry.empty()) return state.report_violation("a handle that is not open was closed");
  Handle open = entry.mapped();
  const std::shared_ptr<Session> session = open.domain->session;
  const bool last = !state.is_in_use(*open.domain);
  lock.unlock();
  if (!last) return call(*open.domain, session, open.on_dsp, kCloseScalars, nullptr);
  // Closing the last handle kills the process, without calling the library's close method.
  close_domain(*open.domain);
  return 0;
}

}  // namespace hexatile::sim

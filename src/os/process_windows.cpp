// The program's manifest makes the narrow functions of Windows take UTF-8.
#ifdef _WIN32

#include <windows.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <memory>
#include <thread>

#include "os/process.h"

namespace hexatile::os {
namespace {

namespace fs = std::filesystem;

constexpr const char* kJobFlag = "--child-job";
constexpr DWORD kCrashed = 255;

using Handle = std::unique_ptr<void, decltype([](HANDLE handle) { CloseHandle(handle); })>;

struct Child {
  Handle job;  // closing it ends the process and all that it started
  Handle process;
};

Status cannot_start(const fs::path& program) {
  const std::error_code error(static_cast<int>(GetLastError()), std::system_category());
  return Status::error("cannot start {}: {}", program.string(), error.message());
}

// Quotes for the C runtime's command-line parser, where backslashes are special only before a quote.
std::string quote(std::string_view argument) {
  std::string text = "\"";
  size_t backslashes = 0;
  for (const char letter : argument) {
    if (letter == '"') text.append(backslashes + 1, '\\');
    backslashes = letter == '\\' ? backslashes + 1 : 0;
    text += letter;
  }
  return text.append(backslashes, '\\') + '"';
}

Handle make_job(DWORD limit, uint64_t memory = 0) {
  Handle job(CreateJobObjectA(nullptr, nullptr));
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits{};
  limits.BasicLimitInformation.LimitFlags = limit;
  limits.ProcessMemoryLimit = memory;
  SetInformationJobObject(job.get(), JobObjectExtendedLimitInformation, &limits, sizeof limits);
  return job;
}

Result<Child> start(const fs::path& program, const Arguments& arguments, HANDLE output, HANDLE errors) {
  std::string line = quote(program.string());
  for (const std::string& argument : arguments) line += ' ' + quote(argument);
  STARTUPINFOA startup{.cb = sizeof startup,
                       .dwFlags = STARTF_USESTDHANDLES,
                       .hStdInput = GetStdHandle(STD_INPUT_HANDLE),
                       .hStdOutput = output,
                       .hStdError = errors};
  PROCESS_INFORMATION started{};
  std::fflush(nullptr);
  if (CreateProcessA(program.string().c_str(), line.data(), nullptr, nullptr, TRUE, CREATE_SUSPENDED, nullptr,
                     nullptr, &startup, &started) == 0) {
    return cannot_start(program);
  }
  Child child{make_job(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE), Handle(started.hProcess)};
  AssignProcessToJobObject(child.job.get(), child.process.get());
  ResumeThread(Handle(started.hThread).get());
  return child;
}

int exit_code(const Child& child) {
  DWORD code = kCrashed;
  GetExitCodeProcess(child.process.get(), &code);
  return static_cast<int>(code < kCrashed ? code : kCrashed);
}

void read_to_end(HANDLE pipe, const std::function<void(std::string_view)>& on_output) {
  std::array<char, 4096> chunk{};
  for (DWORD count = 0; ReadFile(pipe, chunk.data(), chunk.size(), &count, nullptr) != 0;)
    on_output({chunk.data(), std::remove(chunk.data(), chunk.data() + count, '\r')});
}

void prepare_console() {
  static const UINT code_page = GetConsoleOutputCP();
  SetConsoleOutputCP(CP_UTF8);
  std::atexit([] { SetConsoleOutputCP(code_page); });
  for (const DWORD stream : {STD_OUTPUT_HANDLE, STD_ERROR_HANDLE}) {
    if (DWORD mode = 0; GetConsoleMode(GetStdHandle(stream), &mode) != 0) {
      SetConsoleMode(GetStdHandle(stream), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    }
  }
}

}  // namespace

// _isatty() is also true for NUL.
bool is_terminal(Stream stream) {
  DWORD mode = 0;
  return GetConsoleMode(GetStdHandle(STD_INPUT_HANDLE - static_cast<DWORD>(stream)), &mode) != 0;
}

// Windows has no /dev/stdin, so this is always a temporary file, which is deleted at exit.
Result<std::string> text_as_file(std::string_view text, bool /*as_input*/) {
  static std::vector<std::string> names;
  std::array<char, MAX_PATH> name{};
  if (GetTempFileNameA(fs::temp_directory_path().string().c_str(), "hxt", 0, name.data()) == 0 ||
      !(std::ofstream(name.data(), std::ios::binary) << text << std::flush)) {
    return Status::error("cannot write a file in {}", fs::temp_directory_path().string());
  }
  std::atexit([] {
    for (const std::string& each : names) DeleteFileA(each.c_str());
  });
  return names.emplace_back(name.data());
}

Result<ChildResult> run_program(const fs::path& program, const Arguments& arguments,
                                std::chrono::milliseconds timeout, const Environment& overrides) {
  HANDLE from = nullptr;
  HANDLE to = nullptr;
  if (CreatePipe(&from, &to, nullptr, 0) == 0) return cannot_start(program);
  const Handle reading(from);
  SetHandleInformation(to, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);

  Environment before;
  for (const auto& [name, value] : overrides) before.emplace_back(name, get_env(name));
  for (const auto& [name, value] : overrides) set_env(name, value);
  const Result<Child> child = start(program, arguments, to, to);
  for (const auto& [name, value] : before) set_env(name, value);
  CloseHandle(to);
  if (!child.ok()) return child.status();

  ChildResult result;
  std::thread reader(read_to_end, from, [&](std::string_view text) { result.output += text; });
  const DWORD waited = WaitForSingleObject(child->process.get(), timeout.count());
  result.exit_code = exit_code(*child);
  TerminateJobObject(child->job.get(), kCrashed);
  reader.join();
  if (waited != WAIT_OBJECT_0)
    return Status::error(Status::Code::kTimedOut, "no answer within {:g} s", timeout.count() / 1e3);
  return result;
}

Result<ChildResult> ChildJob::run(const Arguments& arguments, std::chrono::milliseconds timeout) const {
  Arguments all = {kJobFlag, name_};
  all.insert(all.end(), arguments.begin(), arguments.end());
  return run_program(executable_path(), all, timeout);
}

void ChildJob::initialize(const Arguments& arguments) {
  // Show no dialog for a crash or a missing DLL, here or in any child.
  SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
  for (const ChildJob* job = last_; job != nullptr; job = job->previous_) {
    if (arguments.size() < 2 || arguments[0] != kJobFlag || arguments[1] != job->name_) continue;
    SetUnhandledExceptionFilter(
        [](EXCEPTION_POINTERS*) -> LONG { return TerminateProcess(GetCurrentProcess(), kCrashed); });
    const int code = job->function_({arguments.begin() + 2, arguments.end()});
    std::fflush(nullptr);
    TerminateProcess(GetCurrentProcess(), code);  // exit() would unload drivers, which may hang
  }
  prepare_console();
}

Status exec(const fs::path& program, const Arguments& arguments) {
  const Result<Child> child =
      start(program, arguments, GetStdHandle(STD_OUTPUT_HANDLE), GetStdHandle(STD_ERROR_HANDLE));
  if (!child.ok()) return child.status();
  SetConsoleCtrlHandler(nullptr, TRUE);  // Ctrl-C is for the child
  WaitForSingleObject(child->process.get(), INFINITE);
  std::exit(exit_code(*child));
}

Result<int> run_filtered(const fs::path& program, const Arguments& arguments,
                         const std::function<void(std::string_view)>& on_output) {
  HANDLE from = nullptr;
  HANDLE to = nullptr;
  if (CreatePipe(&from, &to, nullptr, 0) == 0) return cannot_start(program);
  const Handle reading(from);
  SetHandleInformation(to, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
  const Result<Child> child = start(program, arguments, to, GetStdHandle(STD_ERROR_HANDLE));
  CloseHandle(to);
  if (!child.ok()) return child.status();
  SetConsoleCtrlHandler(nullptr, TRUE);  // Ctrl-C is for the child
  read_to_end(from, on_output);
  WaitForSingleObject(child->process.get(), INFINITE);
  return exit_code(*child);
}

void limit_memory(uint64_t bytes) {
  AssignProcessToJobObject(make_job(JOB_OBJECT_LIMIT_PROCESS_MEMORY, bytes).get(), GetCurrentProcess());
}

int process_id() { return static_cast<int>(GetCurrentProcessId()); }

std::optional<fs::path> find_program(const fs::path& folder, std::string_view name) {
  const fs::path path = (folder / name).concat(".exe");
  if (std::error_code error; fs::is_regular_file(path, error)) return path;
  return std::nullopt;
}

fs::path executable_path() {
  std::wstring file(32768, L'\0');
  file.resize(GetModuleFileNameW(nullptr, file.data(), file.size()));
  std::error_code error;
  const fs::path resolved = fs::canonical(file, error);
  return error ? fs::path(file) : resolved;
}

}  // namespace hexatile::os

#endif

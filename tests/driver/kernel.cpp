// Replaces open, ioctl and close for /dev/fastrpc-cdsp and /dev/dma_heap/system, so that Qualcomm's own
// libcdsprpc runs with the simulator as its DSP. Load it with LD_PRELOAD.
#include "tests/driver/kernel.h"

#include <linux/dma-heap.h>
#include <linux/fcntl.h>
#include <misc/fastrpc.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "base/log.h"
#include "os/env.h"
#include "sim/settings/settings.h"
#include "tests/driver/dsp_process.h"

namespace hexatile::test {
namespace {

// What a descriptor of ours stands for. Exactly one member is set.
struct File {
  bool is_heap = false;
  std::byte* buffer = nullptr;
  std::shared_ptr<DspProcess> device;
};

class FileTable {
 public:
  // Never destroyed: libcdsprpc closes its files in a destructor.
  static FileTable& instance() {
    static auto* const table = new FileTable;
    return *table;
  }

  int add(int fd, File file) {
    const std::scoped_lock lock(mutex_);
    if (fd >= 0) files_[fd] = std::move(file);
    return fd;
  }

  File find(int fd) {
    const std::scoped_lock lock(mutex_);
    const auto found = files_.find(fd);
    return found != files_.end() ? found->second : File{};
  }

  File remove(int fd) {
    const std::scoped_lock lock(mutex_);
    const auto entry = files_.extract(fd);
    return entry.empty() ? File{} : std::move(entry.mapped());
  }

 private:
  std::mutex mutex_;
  std::map<int, File> files_;
};

int fail(int error) {
  errno = error;
  return -1;
}

int open_real(const char* path, int flags, int mode) {
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}

int open_file(const char* path, int flags, int mode) {
  const std::string_view name = path;
  const auto add = [](File file) {
    return FileTable::instance().add(open_real("/dev/null", O_RDONLY | O_CLOEXEC, 0), std::move(file));
  };
  if (name == "/dev/dma_heap/system") return add({.is_heap = true});
  if (name == "/dev/fastrpc-cdsp") return add({.device = std::make_shared<DspProcess>()});
  // Even on a Snapdragon, this test must not reach the real DSP.
  return name.starts_with("/dev/fastrpc-") ? fail(ENOENT) : open_real(path, flags, mode);
}

// The DSP names a buffer by its descriptor, so the library gets the simulator's own.
int allocate(dma_heap_allocation_data& request) {
  constexpr int kSystemHeap = 25;
  void* data = simulator().rpcmem_alloc2(kSystemHeap, 1, request.len);
  if (data == nullptr) return fail(ENOMEM);
  request.fd =
      FileTable::instance().add(simulator().rpcmem_to_fd(data), {.buffer = static_cast<std::byte*>(data)});
  return 0;
}

// NOLINTBEGIN(performance-no-int-to-ptr): the kernel's records hold pointers as integers
int invoke(DspProcess& process, const fastrpc_invoke& request) {
  const size_t count = (request.sc >> 16 & 0xFF) + (request.sc >> 8 & 0xFF);
  std::vector<runtime::npu::RemoteArgument> buffers;
  for (const fastrpc_invoke_args& each :
       std::span(reinterpret_cast<fastrpc_invoke_args*>(request.args), count))
    buffers.push_back({reinterpret_cast<void*>(each.ptr), each.length});
  return process.invoke(request.handle, {request.sc, buffers});
}
// NOLINTEND(performance-no-int-to-ptr)

int query_capability(fastrpc_ioctl_capability& request) {
  constexpr uint32_t kGetDspInfo = 2;
  std::array<uint32_t, 3> query = {request.domain, request.attribute_id, 0};
  simulator().remote_handle_control(kGetDspInfo, query.data(), sizeof(query));
  request.capability = query[2];
  return 0;
}

int control_device(DspProcess& process, unsigned long request, void* data) {
  switch (request) {
    case FASTRPC_IOCTL_INIT_CREATE:
      process.create(static_cast<fastrpc_init_create*>(data)->attrs);
      return 0;
    case FASTRPC_IOCTL_INVOKE:
      return invoke(process, *static_cast<fastrpc_invoke*>(data));
    case FASTRPC_IOCTL_MEM_MAP: {
      const auto& map = *static_cast<fastrpc_mem_map*>(data);
      return process.map(map.fd, map.length, map.flags);
    }
    case FASTRPC_IOCTL_MEM_UNMAP:
      return process.unmap(static_cast<fastrpc_mem_unmap*>(data)->fd);
    case FASTRPC_IOCTL_GET_DSP_INFO:
      return query_capability(*static_cast<fastrpc_ioctl_capability*>(data));
    default:
      return fail(ENOTTY);
  }
}

}  // namespace

const runtime::npu::Driver& simulator() {
  static const runtime::npu::Driver driver = [] {
    // The plugin runs real cache instructions here, which the simulator's cache model cannot see.
    const sim::Options options{os::get_env("STAND_IN_CHIP"), "coherent," + os::get_env("STAND_IN_FAULT")};
    const auto loaded = options.chip.empty()
                            ? Status::error("STAND_IN_CHIP is not set")
                            : runtime::npu::load_driver({.driver_options = sim::driver_options(options)});
    if (loaded.ok()) return *loaded;
    log_line(loaded.status().message());
    std::abort();
  }();
  return driver;
}

std::byte* heap_buffer(int fd) { return FileTable::instance().find(fd).buffer; }

}  // namespace hexatile::test

using hexatile::test::FileTable;

// NOLINTBEGIN(modernize-avoid-variadic-functions, readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" {

int open(const char* path, int flags, ...) {
  std::va_list arguments;
  va_start(arguments, flags);
  const int mode = (flags & (O_CREAT | __O_TMPFILE)) != 0 ? va_arg(arguments, int) : 0;
  va_end(arguments);
  return hexatile::test::open_file(path, flags, mode);
}

int ioctl(int fd, unsigned long request, ...) {
  std::va_list arguments;
  va_start(arguments, request);
  void* data = va_arg(arguments, void*);
  va_end(arguments);
  const auto file = FileTable::instance().find(fd);
  if (file.device != nullptr) return hexatile::test::control_device(*file.device, request, data);
  if (file.is_heap && request == DMA_HEAP_IOCTL_ALLOC)
    return hexatile::test::allocate(*static_cast<dma_heap_allocation_data*>(data));
  return static_cast<int>(syscall(SYS_ioctl, fd, request, data));
}

int close(int fd) {
  const auto file = FileTable::instance().remove(fd);
  if (file.buffer == nullptr) return static_cast<int>(syscall(SYS_close, fd));
  hexatile::test::simulator().rpcmem_free(file.buffer);  // which closes the descriptor
  return 0;
}
}
#pragma GCC visibility pop
// NOLINTEND(modernize-avoid-variadic-functions, readability-inconsistent-declaration-parameter-name)

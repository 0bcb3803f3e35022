// rpcmem_* and fastrpc_mmap.
#include "sim/driver/driver.h"

namespace hexatile::sim {
namespace {

constexpr int kSystemHeap = 25;
constexpr uint32_t kCachedFlag = 1;
constexpr int kMapDelayed = 3;

void* allocate(int heap, uint32_t flags, uint64_t bytes) {
  Driver& state = driver();
  const std::scoped_lock lock(state.mutex);
  if (state.chip == nullptr || heap != kSystemHeap || bytes == 0) return nullptr;
  const Faults& faults = state.faults;
  if (bytes >
      (faults.buffer_limit_kib != 0 ? faults.buffer_limit_kib * kKiB : state.chip->buffer_limit_mib * kMiB)) {
    return nullptr;
  }
  auto sharing = (flags & kCachedFlag) != 0 ? units::Sharing::kCachedHost : units::Sharing::kUncachedHost;
  if (faults.coherent != 0) sharing = units::Sharing::kCoherent;
  std::unique_ptr<SharedBuffer> buffer =
      SharedBuffer::allocate(round_up(static_cast<uint32_t>(bytes), 4 * kKiB), sharing);
  if (buffer == nullptr) return nullptr;
  std::byte* data = buffer->data();
  state.buffers[data] = std::move(buffer);
  return data;
}

}  // namespace

HEXATILE_EXPORT void* rpcmem_alloc(int heap, uint32_t flags, int bytes) noexcept {
  return bytes < 0 ? nullptr : allocate(heap, flags, bytes);
}

HEXATILE_EXPORT void* rpcmem_alloc2(int heap, uint32_t flags, size_t bytes) noexcept {
  return allocate(heap, flags, bytes);
}

HEXATILE_EXPORT int rpcmem_to_fd(void* data) noexcept {
  Driver& state = driver();
  const std::scoped_lock lock(state.mutex);
  const auto found = state.buffers.find(static_cast<std::byte*>(data));
  return found != state.buffers.end() ? found->second->fd() : -1;
}

HEXATILE_EXPORT void rpcmem_free(void* data) noexcept {
  if (data == nullptr) return;
  Driver& state = driver();
  const std::scoped_lock lock(state.mutex);
  const auto node = state.buffers.extract(static_cast<std::byte*>(data));
  if (node.empty()) {
    state.report_violation("rpcmem_free of an address that rpcmem did not give");
    return;
  }
  for (const Domain& domain : state.domains) {
    BufferEntry* entry =
        domain.session != nullptr ? domain.session->channel().find_buffer(node.mapped()->fd()) : nullptr;
    if (entry == nullptr) continue;
    if (!domain.ended && !state.is_wedged())
      state.report_violation(fmt::format("buffer {} was freed before fastrpc_munmap", entry->fd));
    *entry = {};
  }
}

HEXATILE_EXPORT int fastrpc_mmap(int domain_id, int fd, void* data, int offset, size_t bytes,
                                 int flags) noexcept {
  contact_dsp();
  Driver& state = driver();
  const std::scoped_lock lock(state.mutex);
  const Domain* domain = state.domain_at(domain_id);
  const SharedBuffer* buffer = state.buffer_at(data, bytes);
  if (domain == nullptr || buffer == nullptr || buffer->fd() != fd || buffer->data() != data || offset != 0 ||
      bytes == 0) {
    return state.report_violation("fastrpc_mmap's domain, descriptor, address or length is wrong");
  }
  if (domain->session == nullptr) return kBadState;
  // The real driver has one code for every failure of the kernel, be it a dead DSP or a full address space.
  if (domain->ended) return kFailed;
  Channel& channel = domain->session->channel();
  if (channel.find_buffer(fd) != nullptr)
    return state.report_violation(fmt::format("buffer {} was passed to fastrpc_mmap twice", fd));
  BufferEntry* entry = channel.find_buffer(0);
  if (entry == nullptr) return kFailed;
  *entry = buffer->table_entry();
  entry->bytes = static_cast<uint32_t>(bytes);
  entry->delayed = flags == kMapDelayed ? 1 : 0;
  return 0;
}

HEXATILE_EXPORT int fastrpc_munmap(int domain_id, int fd, void* /*data*/, size_t /*bytes*/) noexcept {
  contact_dsp();
  Driver& state = driver();
  const std::scoped_lock lock(state.mutex);
  const Domain* domain = state.domain_at(domain_id);
  if (domain == nullptr || fd <= 0) return kBadParameter;
  BufferEntry* entry = domain->session != nullptr ? domain->session->channel().find_buffer(fd) : nullptr;
  if (entry == nullptr) return kNoSuchMap;
  if (domain->ended) return kFailed;
  if (load(entry->mapped_on_dsp) != 0) {
    return state.report_violation(
        fmt::format("fastrpc_munmap of buffer {}, which the DSP still has mapped", fd));
  }
  *entry = {};
  return 0;
}

}  // namespace hexatile::sim

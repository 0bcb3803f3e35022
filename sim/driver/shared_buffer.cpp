#include "sim/driver/shared_buffer.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <utility>

namespace hexatile::sim {
namespace {

using units::Dram;
using units::Sharing;

constexpr uint32_t kHostLineBytes = 64;
// NaN as a float and as two halves, and out of range as an index. No program writes eight bytes of it by
// chance.
constexpr uint64_t kPoison = 0x7FD5FEAB7FEAFF57;

uint32_t poisoned_words(const std::byte* data, uint32_t bytes) {
  const auto* words = reinterpret_cast<const uint64_t*>(data);
  const uint32_t count = bytes / sizeof(kPoison);
  return static_cast<uint32_t>(std::count(words, words + count, kPoison));
}

}  // namespace

std::unique_ptr<SharedBuffer> SharedBuffer::allocate(uint32_t bytes, Sharing sharing) {
  const int fd = memfd_create("hexatile-rpcmem", MFD_CLOEXEC);
  if (fd < 0) return nullptr;
  const uint64_t file_bytes = Dram::file_bytes(bytes);
  void* file = ftruncate(fd, static_cast<off_t>(file_bytes)) == 0
                   ? mmap(nullptr, file_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                   : MAP_FAILED;
  if (file != MAP_FAILED)
    return std::make_unique<SharedBuffer>(fd, static_cast<std::byte*>(file), bytes, sharing);
  close(fd);
  return nullptr;
}

SharedBuffer::SharedBuffer(int fd, std::byte* file, uint32_t bytes, Sharing sharing)
    : fd_(fd), bytes_(bytes), sharing_(sharing), dram_(file, bytes) {
  const auto end = round_up<uint64_t>(bytes, sysconf(_SC_PAGESIZE));
  mprotect(file + end, Dram::plane_bytes(bytes) - end, PROT_NONE);
}

SharedBuffer::~SharedBuffer() {
  munmap(data(), Dram::file_bytes(bytes_));
  close(fd_);
}

template <class Visit>
std::string SharedBuffer::for_each_line(Interval bytes, Visit&& visit) {
  if (sharing_ != Sharing::kCachedHost || bytes.size() == 0) return {};
  const uint32_t end = ceil_div(bytes.end, kVectorBytes);
  for (uint32_t index = bytes.begin / kVectorBytes; index < end;) {
    const Dram::Lock lock(dram_, Dram::Lock::kHost);
    for (const uint32_t pause = std::min(end, index + Dram::kLinesPerGroup); index < pause; ++index) {
      if (const char* problem = visit(index)) {
        return fmt::format("{} (buffer {}, offset {})", problem, fd_, index * kVectorBytes);
      }
    }
  }
  return {};
}

const char* SharedBuffer::flush_line(uint32_t index) {
  Dram::Line& line = dram_.lines()[index];
  std::byte* view = dram_.host_view(index);
  if (line.poisoned ? poisoned_words(view, kVectorBytes) == kVectorBytes / sizeof(kPoison)
                    : dram_.checksum(index) == line.checksum) {
    return nullptr;
  }
  // The host's lines are half as long, and one that it did not write is not written back.
  for (uint32_t offset = 0; line.poisoned && offset < kVectorBytes; offset += kHostLineBytes) {
    const uint32_t left = poisoned_words(view + offset, kHostLineBytes);
    if (left == kHostLineBytes / sizeof(kPoison)) {
      std::memcpy(view + offset, dram_.dsp_plane(index) + offset, kHostLineBytes);
    } else if (left != 0) {
      return "stale cache line: the host wrote part of a line that the DSP had written, without invalidating "
             "it first";
    }
  }
  line.checksum = dram_.checksum(index);
  line.in_dsp_plane = line.poisoned = 0;
  ++line.version;
  return nullptr;
}

std::string SharedBuffer::flush(Interval bytes) {
  return for_each_line(bytes, [&](uint32_t index) { return flush_line(index); });
}

std::string SharedBuffer::invalidate(Interval bytes, bool dsp_is_idle) {
  return for_each_line(bytes, [&](uint32_t index) -> const char* {
    Dram::Line& line = dram_.lines()[index];
    if (line.dirty_on_dsp && dsp_is_idle) {
      return "unflushed cache line: the host is about to read a line that is dirty in the DSP's cache";
    }
    // A CPU writes a dirty line back before it drops it.
    if (const char* problem = line.in_dsp_plane ? flush_line(index) : nullptr) return problem;
    if (line.in_dsp_plane) {
      std::memcpy(dram_.host_view(index), dram_.dsp_plane(index), kVectorBytes);
      line.checksum = dram_.checksum(index);
      line.in_dsp_plane = line.poisoned = 0;
    }
    return nullptr;
  });
}

void SharedBuffer::poison_stale_lines() {
  if (sharing_ != Sharing::kCachedHost) return;
  const Dram::Lock lock(dram_, Dram::Lock::kHost);
  if (std::exchange(dram_.header().any_group_written, 0) == 0) return;
  for (uint32_t group = 0; group < ceil_div(bytes_, Dram::kLinesPerGroup * kVectorBytes); ++group) {
    if (dram_.written_groups()[group] == 0) continue;
    dram_.written_groups()[group] = 0;
    for (uint32_t index = group * Dram::kLinesPerGroup; index < (group + 1) * Dram::kLinesPerGroup; ++index) {
      Dram::Line& line = dram_.lines()[index];
      if (!line.in_dsp_plane || line.poisoned) continue;
      // Atomic, because the host reads the heartbeat while a call is in flight.
      for (uint64_t& word :
           std::span(reinterpret_cast<uint64_t*>(dram_.host_view(index)), kVectorBytes / sizeof(kPoison)))
        __atomic_store_n(&word, kPoison, __ATOMIC_RELAXED);
      line.checksum = dram_.checksum(index);
      line.poisoned = 1;
    }
  }
}

void SharedBuffer::drop_dirty_lines(uint32_t lock_owner) {
  if (sharing_ == Sharing::kCoherent) return;
  Dram::Lock::free_from(dram_, lock_owner);
  const Dram::Lock lock(dram_, Dram::Lock::kHost);
  if (std::exchange(dram_.header().dirty_lines, 0) == 0) return;
  for (uint32_t index = 0; index < ceil_div(bytes_, kVectorBytes); ++index)
    dram_.lines()[index].dirty_on_dsp = 0;
}

}  // namespace hexatile::sim

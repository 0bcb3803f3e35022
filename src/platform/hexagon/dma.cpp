#include "base/sizes.h"
#include "platform/hexagon/instructions.h"
#include "platform/platform.h"

namespace hexatile::platform {
namespace {

enum Word : uint32_t { kNext, kControl, kSource, kDestination, kType, kShape, kStrides };

constexpr uint32_t kDone = 1U << 31;
constexpr uint32_t kBypassSource = 1U << 29;
constexpr uint32_t kBypassDestination = 1U << 28;
constexpr uint32_t kTwoDimensional = 1U << 24;

constexpr uint32_t kWideType = 9;
constexpr uint32_t kFirstWideVersion = 75;
constexpr uint32_t kMax16Bits = 0xFFFF;
constexpr uint32_t kMax24Bits = 0xFFFFFF;
// The length field takes 16 MiB, but longer rows than this are reported to go wrong on silicon.
constexpr uint32_t kMaxRowBytes = 256 * kKiB;

// The largest descriptor, 4 GiB, takes a fraction of this at any known chip's rate.
constexpr uint64_t kDeadlineMicroseconds = 5'000'000;
constexpr uint32_t kPollsPerClockReading = 1024;

uint32_t address_of(const void* data) { return static_cast<uint32_t>(reinterpret_cast<uintptr_t>(data)); }

void take_rows(Transfer& transfer, uint32_t rows) {
  transfer.rows -= rows;
  if (transfer.rows == 0) return;
  transfer.source += size_t{rows} * transfer.source_stride;
  transfer.destination += size_t{rows} * transfer.destination_stride;
}

// Rows that lie end to end on both sides are one long row.
void merge_rows(Transfer& transfer) {
  const uint64_t bytes = uint64_t{transfer.rows} * transfer.row_bytes;
  if (transfer.source_stride == transfer.row_bytes && transfer.destination_stride == transfer.row_bytes &&
      bytes <= UINT32_MAX) {
    transfer.row_bytes = static_cast<uint32_t>(bytes);
    transfer.rows = 1;
  }
}

// To the engine a stride of 0 means the largest one, not a repeat, and overlapping rows are not documented.
bool fits_2d(const Transfer& transfer, uint32_t largest_field) {
  const auto fits = [&](uint32_t stride) { return stride >= transfer.row_bytes && stride <= largest_field; };
  return transfer.rows > 1 && transfer.row_bytes != 0 && transfer.row_bytes <= kMaxRowBytes &&
         fits(transfer.source_stride) && fits(transfer.destination_stride);
}

void encode_2d(Transfer& transfer, bool wide, Descriptor& descriptor) {
  auto& words = descriptor.words;
  const uint32_t rows = transfer.rows < kMax16Bits ? transfer.rows : kMax16Bits;
  words[kControl] |= kTwoDimensional;
  if (wide) {
    words[kControl] |= transfer.destination_stride;
    words[kType] = kWideType;
    words[kShape] = rows << 24 | transfer.row_bytes;
    words[kStrides] = transfer.source_stride << 8 | rows >> 8;
  } else {
    words[kShape] = rows << 16 | transfer.row_bytes;
    words[kStrides] = transfer.destination_stride << 16 | transfer.source_stride;
  }
  take_rows(transfer, rows);
}

void encode_1d(Transfer& transfer, Descriptor& descriptor) {
  const uint32_t left = transfer.row_bytes - transfer.row_bytes_done;
  const uint32_t bytes = left <= kMaxRowBytes ? left : kMaxRowBytes;
  descriptor.words[kControl] |= bytes;
  transfer.row_bytes_done = bytes == left ? 0 : transfer.row_bytes_done + bytes;
  if (bytes == left) take_rows(transfer, 1);
}

bool is_done(const Descriptor& descriptor) {
  return (__atomic_load_n(&descriptor.words[kControl], __ATOMIC_ACQUIRE) & kDone) != 0;
}

uint32_t engine_status() { return instructions::dmpoll() & 3; }

}  // namespace

void dma_encode(Transfer& transfer, Descriptor& descriptor) {
  merge_rows(transfer);
  descriptor.words = {
      0,
      (transfer.cached_source ? 0 : kBypassSource) | (transfer.cached_destination ? 0 : kBypassDestination),
      address_of(transfer.source + transfer.row_bytes_done),
      address_of(transfer.destination + transfer.row_bytes_done),
  };
  const bool wide = instructions::hexagon_version() >= kFirstWideVersion;
  if (fits_2d(transfer, wide ? kMax24Bits : kMax16Bits)) {
    encode_2d(transfer, wide, descriptor);
  } else {
    encode_1d(transfer, descriptor);
  }
}

void dma_link(Descriptor* tail, Descriptor& next) {
  instructions::release(&next);
  if (tail != nullptr) return instructions::dmlink(tail, &next);
  // Only an idle engine starts, and one can still be winding down after its last descriptor is done.
  if (engine_status() != instructions::kDmaIdle) instructions::dmpause();
  instructions::dmstart(&next);
}

bool dma_wait(const Descriptor& descriptor) {
  uint64_t deadline = 0;
  for (uint32_t polls = 1; !is_done(descriptor); ++polls) {
    if (engine_status() == instructions::kDmaError) break;
    if (polls % kPollsPerClockReading != 0) continue;
    const uint64_t now = now_us();
    if (deadline == 0) deadline = now + kDeadlineMicroseconds;
    if (now > deadline) break;
  }
  // A later descriptor's error is left for whoever waits for that one.
  if (is_done(descriptor)) return true;
  // Stopping the engine keeps it from writing behind the caller's back, and readies it for a new chain.
  instructions::dmpause();
  return false;
}

}  // namespace hexatile::platform

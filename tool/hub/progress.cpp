#include "tool/hub/progress.h"

#include "base/sizes.h"
#include "os/process.h"
#include "tool/plan/plan.h"

namespace hexatile::tool::hub {

void Progress::update(uint64_t done) {
  constexpr size_t kWidth = 12;  // the line must fit 80 columns
  const auto now = std::chrono::steady_clock::now();
  const double seconds = std::chrono::duration<double>(now - shown_at_).count();
  if (seconds < 0.5) return;
  const bool is_terminal = os::is_terminal(os::Stream::kError);
  if (!is_terminal && 10 * done / total_ == 10 * shown_bytes_ / total_) return;
  // The rate is an average over about five seconds.
  const double weight = bytes_per_second_ == 0 ? 1 : std::min(seconds / 5, 1.0);
  bytes_per_second_ += weight * ((done - shown_bytes_) / seconds - bytes_per_second_);
  shown_bytes_ = done;
  shown_at_ = now;
  const auto left = static_cast<uint64_t>((total_ - done) / std::max(bytes_per_second_, 1.0));
  const std::string text =
      fmt::format("{:3}% of {}, {:.1f} MiB/s, {}:{:02} left", 100 * done / total_, plan::size_text(total_),
                  bytes_per_second_ / kMiB, left / 60, left % 60);
  has_bar_ = is_terminal;
  const std::string line = is_terminal ? fmt::format("\r\x1b[K{} [{:.<{}}] {}", label_,
                                                     std::string(kWidth * done / total_, '#'), kWidth, text)
                                       : fmt::format("  {} {}\n", label_, text);
  std::fputs(line.c_str(), stderr);
}

void Progress::clear() {
  if (std::exchange(has_bar_, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace hexatile::tool::hub

#include "base/log.h"

#include <cstdio>
#include <mutex>

namespace hexatile {
namespace {

std::mutex log_mutex;
std::function<void(std::string_view)> log_sink;

}  // namespace

void log_line(std::string_view line) {
  const std::scoped_lock lock(log_mutex);
  if (log_sink) {
    log_sink(line);
  } else {
    std::fprintf(stderr, "hexatile: %.*s\n", static_cast<int>(line.size()), line.data());
  }
}

void set_log_sink(std::function<void(std::string_view)> sink) {
  const std::scoped_lock lock(log_mutex);
  log_sink = std::move(sink);
}

}  // namespace hexatile

#pragma once

#include <fmt/format.h>

#include <functional>
#include <string_view>

namespace hexatile {

// Writes one line to standard error. It bypasses ggml's log, which most llama.cpp programs silence.
void log_line(std::string_view line);

// Sends lines to `sink` instead, until it is set to null. For tests.
void set_log_sink(std::function<void(std::string_view)> sink);

template <class... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  log_line(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace hexatile

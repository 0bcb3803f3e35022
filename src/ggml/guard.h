#pragma once

#include <cstdio>
#include <exception>

// ggml calls the plugin from C, and an exception must not unwind through those frames.
namespace hexatile::plugin {

// Call it from a handler. It allocates nothing, since memory may have run out.
inline void log_exception() noexcept {
  try {
    throw;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "hexatile: a call from ggml failed: %s\n", error.what());
  } catch (...) {
    std::fputs("hexatile: a call from ggml failed\n", stderr);
  }
}

// guarded<callback, failure> is the callback, except that an exception is logged and makes it return
// `failure`.
template <auto kCallback, auto kFailure = nullptr, class... Args>
auto guarded(Args... args) noexcept -> decltype(kCallback(args...)) {
  try {
    return kCallback(args...);
  } catch (...) {
    log_exception();
    return static_cast<decltype(kCallback(args...))>(kFailure);
  }
}

}  // namespace hexatile::plugin

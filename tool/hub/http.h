#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/status.h"

// HTTP through libcurl, which is loaded at the first request.
namespace hexatile::tool::hub {

// Receives a response's body in order, and returns false to end the transfer early.
using BodySink = std::function<bool(std::string_view data)>;

struct Response {
  long status = 0;           // 0 if no response came
  uint64_t total_bytes = 0;  // of the whole file, by Content-Range or Content-Length; 0 if unknown
  std::string next_page;     // the URL in `Link: rel="next"`
  std::string error_code;    // the hub's X-Error-Code, such as "GatedRepo"
  long retry_after_s = 0;
  std::string error;            // empty if the body came whole, or if the sink ended the transfer
  bool is_transient = false;    // the same request may succeed later
  bool is_unreachable = false;  // no connection was made
};

// Makes one GET request for bytes [first, end), or for everything if `end` is 0. If the server ignores the
// range, the bytes before `first` are dropped here. Redirects are followed, and the user's token is sent only
// to the endpoint's own scheme, host and port. Without data for `timeout_s` the request fails.
Response http_get(std::string url, uint64_t first, uint64_t end, double timeout_s, const BodySink& sink);

// Whether the hub gets a token.
bool has_token();

// Repeats a failed request with exponential back-off, for as long as the server asks or HEXATILE_RETRIES
// allows.
class Backoff {
 public:
  // Waits, and returns true if the request should be made again. Progress resets the count of failures.
  bool retry(const Response& response, bool made_progress);

 private:
  uint32_t failures_ = 0;
};

// HF_HUB_DOWNLOAD_TIMEOUT, or 30 seconds.
double stall_timeout_s();

}  // namespace hexatile::tool::hub

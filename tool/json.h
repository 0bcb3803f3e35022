#pragma once

#include <nlohmann/json.hpp>

#include "os/process.h"

namespace hexatile::tool {

using Json = nlohmann::ordered_json;

// Ends with a newline. Invalid UTF-8, which files and drivers may supply, becomes U+FFFD.
std::string json_text(const Json& value, int indent = 2);

bool is_utf8(const std::string& text);

// Parses untrusted text. It may have comments, but no duplicate keys and at most 16 levels.
Result<nlohmann::json> parse_json(std::string_view text);

// Runs a job made with reply_with<>, and returns its function's result. The error's code is kTimedOut or
// kCrashed if the job started.
Result<Json> call(const os::ChildJob& job, const os::Arguments& arguments, std::chrono::milliseconds timeout);

void print_reply(const Json& reply);

template <Json (*function)(const os::Arguments&)>
int reply_with(const os::Arguments& arguments) {
  print_reply(function(arguments));
  return 0;
}

}  // namespace hexatile::tool

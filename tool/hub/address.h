#pragma once

#include <string>
#include <string_view>

#include "base/status.h"

namespace hexatile::tool::hub {

inline constexpr std::string_view kMainBranch = "main";

// A model on the Hugging Face hub, as the user named it.
struct Address {
  std::string repository;  // OWNER/NAME
  std::string revision{kMainBranch};
  std::string path;            // a file or a folder in the repository, or empty
  std::string tag;             // such as "Q4_0", or empty
  bool could_be_path = false;  // the text may also be a mistyped local path
};

// HF_ENDPOINT or the hub's own URL, without a final slash.
std::string endpoint();

// Accepts OWNER/NAME[@REVISION][/PATH][:TAG], with or without the hub's host, and the URLs of the hub's
// pages. The code is kNotFound if `text` can only be a local path.
Result<Address> parse_address(std::string_view text);

// Whether a path from the user or the hub stays inside the folder that it is joined to, on every system.
bool is_safe_path(std::string_view path);

// Percent-encodes all but letters, digits and "-._~", and "/" if `keep_slashes`.
std::string url_encode(std::string_view text, bool keep_slashes);

}  // namespace hexatile::tool::hub

#include "tool/hub/address.h"

#include <fmt/ranges.h>

#include <array>
#include <cctype>
#include <span>

#include "tool/text.h"

namespace hexatile::tool::hub {
namespace {

constexpr size_t kMaxPathBytes = 1024;

bool is_unreserved(unsigned char letter) {
  return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
}

// "--" separates the owner from the name in the cache, so the hub does not allow it in either.
bool is_name(std::string_view name) {
  return !name.empty() && name[0] != '.' && name[0] != '-' && name.find("--") == std::string::npos &&
         std::ranges::all_of(name, is_unreserved);
}

std::string url_decode(std::string_view text) {
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    uint8_t byte = text[at];
    const char* digits = text.data() + at + 1;
    if (byte == '%' && at + 2 < text.size() && std::isxdigit(digits[1] & 0x7F) != 0 &&
        std::from_chars(digits, digits + 2, byte, 16).ec == std::errc{}) {
      at += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

bool remove_prefix(std::string_view& text, std::string_view prefix) {
  const bool found = lower_case(text).starts_with(lower_case(prefix));
  if (found) text.remove_prefix(prefix.size());
  return found;
}

// Removes the scheme and the host, if they are the hub's or the mirror's.
bool remove_site(std::string_view& text) {
  std::string_view rest = text;
  for (const char* prefix : {"https://", "http://", "ssh://", "git@", "www."}) remove_prefix(rest, prefix);
  const std::string mirror = endpoint().substr(endpoint().find("//") + 2) + "/";
  for (const char* host : {"huggingface.co/", "hf.co/", "huggingface.co:", "hf.co:", mirror.c_str()}) {
    if (!remove_prefix(rest, host)) continue;
    text = rest;
    return true;
  }
  return false;
}

// Removes a revision from the front. Those of pull requests, refs/pr/N, have three parts.
std::string take_revision(std::span<std::string>& parts) {
  const size_t count = parts[0] == "refs" && parts.size() >= 3 ? 3 : 1;
  std::string revision = fmt::to_string(fmt::join(parts.first(count), "/"));
  parts = parts.subspan(count);
  return revision;
}

}  // namespace

std::string endpoint() {
  std::string url(trimmed(os::get_env("HF_ENDPOINT")));
  while (url.ends_with('/')) url.pop_back();
  if (url.empty()) return "https://huggingface.co";
  return url.find("://") == std::string::npos ? "https://" + url : url;
}

Result<Address> parse_address(std::string_view text) {
  text = trimmed(text);
  const std::string given = printable(std::string(text));
  const bool is_uri = remove_prefix(text, "hf://");
  const bool is_url = !is_uri && remove_site(text);
  if (is_uri) remove_prefix(text, "models/");
  if (!is_uri && !is_url && text.find("://") != std::string::npos)
    return Status::error(
        "{} is not on the Hugging Face hub: download the file, or set HF_ENDPOINT to a mirror", given);

  Address address;
  std::string shown_file;  // a repository's page can show one file's details
  if (is_url) {
    for (const std::string_view field : split(split_once(split_once(text, '#').first, '?').second, "&")) {
      if (field.starts_with("show_file_info=")) shown_file = split_once(field, '=').second;
    }
    std::ranges::replace(shown_file, '+', ' ');
    shown_file = url_decode(shown_file);
    text = text.substr(0, text.find_first_of("?#"));
  }
  if (const size_t colon = text.find(':', text.find('/')); colon != std::string::npos) {
    address.tag = trimmed(text.substr(colon + 1));
    text = text.substr(0, colon);
  }
  address.could_be_path = !is_uri && !is_url && address.tag.empty();
  if (lower_case(address.tag) == "latest") address.tag.clear();

  std::vector<std::string> all;
  for (const std::string_view part : split(text, "/"))
    all.push_back(is_url ? url_decode(part) : std::string(part));
  std::string name = all.size() >= 2 ? std::string(split_once(all[1], '@').first) : "";
  if (name.ends_with(".git")) name.resize(name.size() - 4);
  const bool is_file = address.could_be_path && lower_case(name).ends_with(".gguf");
  if (text.starts_with('/') || !is_name(name) || !is_name(all[0]) || is_file) {
    return Status::error(is_uri || is_url ? Status::Code::kFailed : Status::Code::kNotFound,
                         "'{}' does not name a Hugging Face repository: use OWNER/NAME", given);
  }
  if (!address.could_be_path && (all[0] == "datasets" || all[0] == "spaces" || all[0] == "collections"))
    return Status::error("{} is among the hub's {}, not its models", given, all[0]);
  address.repository = all[0] + "/" + name;

  std::span<std::string> parts = std::span(all).subspan(2);
  constexpr std::array kPages = {"blob", "resolve", "tree", "raw", "blame", "commit", "commits"};
  if (const size_t at = all[1].find('@'); at != std::string::npos) {
    all[1] = url_decode(all[1].substr(at + 1));
    parts = std::span(all).subspan(1);
    address.revision = take_revision(parts);
  } else if (parts.size() >= 2 && std::ranges::count(kPages, parts[0]) != 0) {
    parts = parts.subspan(1);
    address.revision = take_revision(parts);
  } else if (is_url && !parts.empty() && (parts[0] == "discussions" || parts[0] == "tree")) {
    parts = {};
  }
  address.path = shown_file.empty() ? fmt::to_string(fmt::join(parts, "/")) : shown_file;
  if (!is_safe_path(address.revision) || (!address.path.empty() && !is_safe_path(address.path))) {
    return Status::error(address.could_be_path ? Status::Code::kNotFound : Status::Code::kFailed,
                         "'{}' has a revision or a path that is not valid", given);
  }
  return address;
}

bool is_safe_path(std::string_view path) {
  const auto is_dots = [](std::string_view part) {
    return part.find_first_not_of(". ") == std::string::npos;
  };
  return !path.empty() && path.size() <= kMaxPathBytes && !path.starts_with('/') &&
         std::ranges::none_of(split(path, "/"), is_dots) &&
         std::ranges::none_of(path, [](unsigned char c) { return c < ' ' || c == '\\' || c == ':'; });
}

std::string url_encode(std::string_view text, bool keep_slashes) {
  std::string encoded;
  for (const unsigned char letter : text) {
    const bool plain = is_unreserved(letter) || letter == '~' || (keep_slashes && letter == '/');
    encoded += plain ? std::string(1, static_cast<char>(letter)) : fmt::format("%{:02X}", letter);
  }
  return encoded;
}

}  // namespace hexatile::tool::hub

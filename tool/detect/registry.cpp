#include "tool/detect/registry.h"

#include <array>
#include <charconv>
#include <iomanip>
#include <sstream>

#include "os/file.h"
#include "tool/text.h"

namespace hexatile::tool::detect {
namespace {

constexpr std::array<std::string_view, 9> kWantedValues = {
    "processornamestring", "identifier",   "imagepath",   "start",  "classguid",
    "devicedesc",          "friendlyname", "configflags", "problem"};

std::string normal_key(std::string_view key) {
  std::string normal = lower_case(key);
  for (const std::string_view hive : {"hkey_local_machine\\", "hklm\\"}) {
    if (normal.starts_with(hive)) normal.erase(0, hive.size());
  }
  // An offline registry has this name for CurrentControlSet.
  constexpr std::string_view kStored = "system\\controlset001";
  if (normal.starts_with(kStored)) normal.replace(0, kStored.size(), "system\\currentcontrolset");
  return normal;
}

// Removes a quoted string from the start of `text`, and returns its value.
std::string take_quoted(std::string_view& text) {
  std::string value;
  size_t next = 1;
  for (; next < text.size() && text[next] != '"'; ++next) {
    const std::string_view pair = text.substr(next, 2);
    if (pair == "\\\\" || pair == "\\\"") ++next;
    value += text[next];
  }
  text.remove_prefix(std::min(next + 1, text.size()));
  return value;
}

uint32_t hexadecimal(std::string_view digits) {
  uint32_t value = 0;
  std::from_chars(std::to_address(digits.begin()), std::to_address(digits.end()), value, 16);
  return value;
}

std::string value_of(std::string_view data, bool is_wide) {
  if (data.starts_with('"')) return take_quoted(data);
  const auto [type, digits] = split_once(data, ':');
  if (lower_case(type) == "dword") return std::to_string(hexadecimal(digits));
  // REG_EXPAND_SZ values, such as ImagePath, are exported as hexadecimal bytes.
  if (lower_case(type) != "hex(2)" && lower_case(type) != "hex(1)") return {};
  std::string bytes;
  for (const std::string_view byte : split(digits, ",\\")) bytes += static_cast<char>(hexadecimal(byte));
  const std::string text = is_wide ? os::utf16_to_utf8(bytes).value_or("") : bytes;
  return text.substr(0, text.find('\0'));
}

}  // namespace

Status Registry::import(std::string_view text) {
  const std::vector<std::string_view> lines = split(text, "\r\n");
  const bool is_wide = !lines.empty() && icontains(lines[0], "windows registry editor");
  if (!is_wide && (lines.empty() || lower_case(lines[0]) != "regedit4")) {
    return Status::error("it does not start with \"Windows Registry Editor Version 5.00\"");
  }
  std::string_view key;
  for (size_t next = 1; next < lines.size(); ++next) {
    std::string_view line = lines[next];
    if (line.starts_with('[')) key = line.substr(1, line.rfind(']') - 1);
    if (!line.starts_with('"')) continue;
    const std::string name = take_quoted(line);
    std::string data(split_once(line, '=').second);
    while (data.ends_with('\\') && next + 1 < lines.size()) data += lines[++next];
    set(key, name, value_of(data, is_wide));
  }
  return {};
}

std::string Registry::exported() const {
  std::ostringstream text;
  text << "Windows Registry Editor Version 5.00\r\n";
  for (const auto& [key, values] : keys_) {
    text << "\r\n[HKEY_LOCAL_MACHINE\\" << key << "]\r\n";
    for (const auto& [name, value] : values) text << std::quoted(name) << '=' << std::quoted(value) << "\r\n";
  }
  return text.str();
}

void Registry::set(std::string_view key, std::string_view name, std::string value) {
  if (value.empty() || std::ranges::count(kWantedValues, lower_case(name)) == 0) return;
  keys_[normal_key(key)][lower_case(name)] = std::move(value);
}

std::string Registry::get(std::string_view key, std::string_view name) const {
  const auto values = keys_.find(normal_key(key));
  if (values == keys_.end()) return {};
  const auto value = values->second.find(lower_case(name));
  return value == values->second.end() ? "" : value->second;
}

std::vector<std::string> Registry::keys_with(std::string_view below, std::string_view name) const {
  const std::string prefix = normal_key(below) + '\\';
  std::vector<std::string> found;
  for (const auto& [key, values] : keys_) {
    if (key.starts_with(prefix) && values.contains(lower_case(name))) found.push_back(key);
  }
  return found;
}

}  // namespace hexatile::tool::detect

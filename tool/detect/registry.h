#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace hexatile::tool::detect {

// Keys below HKEY_LOCAL_MACHINE.
inline constexpr std::string_view kProcessorsKey = R"(HARDWARE\DESCRIPTION\System\CentralProcessor)";
inline constexpr std::string_view kServiceKey = R"(SYSTEM\CurrentControlSet\Services\qcnspmcdm)";
inline constexpr std::string_view kDevicesKey = R"(SYSTEM\CurrentControlSet\Enum)";
inline constexpr std::string_view kAcceleratorClass = "{f01a9d53-3ff6-48d2-9f97-c8a7004be10c}";

// The few values of a Windows registry that detection reads. Letter case does not matter, and numbers are
// held as decimal text.
class Registry {
 public:
  // Parses the output of `reg export`, decoded to UTF-8.
  Status import(std::string_view text);
  std::string exported() const;

  // Ignores values that detection does not read.
  void set(std::string_view key, std::string_view name, std::string value);
  // Empty if the value is absent.
  std::string get(std::string_view key, std::string_view name) const;
  // The keys at any depth below this one that have the value `name`.
  std::vector<std::string> keys_with(std::string_view below, std::string_view name) const;

 private:
  std::map<std::string, std::map<std::string, std::string>> keys_;
};

}  // namespace hexatile::tool::detect

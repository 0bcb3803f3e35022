#include "tool/unit_trace.h"

#include <algorithm>
#include <fstream>
#include <map>

#include "sim/settings/settings.h"
#include "tool/json.h"

namespace hexatile::tool {
namespace {

constexpr size_t kHottestFunctions = 15;

std::string table_of(const char* title, const std::map<std::string, double>& microseconds, size_t limit) {
  std::vector<std::pair<std::string, double>> rows(microseconds.begin(), microseconds.end());
  std::ranges::sort(rows, std::greater{}, [](const auto& row) { return row.second; });
  rows.resize(std::min(rows.size(), limit));
  std::string text = fmt::format("\nmodelled ms  {}\n", title);
  for (const auto& [name, time] : rows) text += fmt::format("{:11.2f}  {:.100}\n", time / 1000, name);
  return text;
}

}  // namespace

std::string merge_unit_traces(const std::string& trace_path) {
  Json trace;
  std::map<std::string, double> units;
  std::map<std::string, double> functions;
  for (uint32_t session = 0; session < kMaxSessions; ++session) {
    const std::string path = sim::unit_trace_path(trace_path, session);
    Json events = Json::parse(std::ifstream(path), nullptr, false);
    std::error_code ignored;
    std::filesystem::remove(path, ignored);
    if (trace.is_null() && events.is_array()) trace = Json::parse(std::ifstream(trace_path), nullptr, false);
    if (!events.is_array() || !trace.is_object()) continue;
    for (Json& event : events) {
      const std::string category = event.value("cat", "");
      if (category == "unit") units[event.at("name")] += event.at("args").value("busy_us", 0.0);
      if (category == "function") functions[event.at("name")] += event.at("args").value("us", 0.0);
      event["pid"] = event.value("pid", 0) + session;
      trace["traceEvents"].push_back(std::move(event));
    }
  }
  if (functions.empty()) return {};
  std::ofstream(trace_path) << json_text(trace, -1);
  return table_of("busy unit (DMA is summed over its queues)", units, units.size()) +
         table_of("function (summed over threads)", functions, kHottestFunctions);
}

}  // namespace hexatile::tool

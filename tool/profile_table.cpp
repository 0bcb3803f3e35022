#include "tool/profile_table.h"

#include <algorithm>
#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/sizes.h"
#include "os/env.h"
#include "tool/llama.h"
#include "tool/unit_trace.h"

namespace hexatile::tool {
namespace {

struct Row {
  std::string ops;
  std::string unit;
  uint64_t calls = 0;
  double microseconds = 0;
  double operand_bytes = 0;
  double dma_bytes = 0;
  double flushed_bytes = 0;
};

std::string format_rows(std::vector<Row> rows) {
  std::ranges::sort(rows, std::greater{}, &Row::microseconds);
  double total = 0;
  size_t width = 2;
  for (const Row& row : rows) {
    total += row.microseconds;
    width = std::max(width, row.ops.size());
  }
  std::string text = fmt::format(
      "{:{}}  unit   calls         ms  share  operand MiB    DMA MiB  flushed MiB\n", "op", width);
  for (const Row& row : rows) {
    text += fmt::format("{:{}}  {:4} {:7} {:10.2f} {:5.1f}% {:12.2f} {:10.2f} {:12.2f}\n", row.ops, width,
                        row.unit, row.calls, row.microseconds / 1000,
                        100 * row.microseconds / std::max(total, 1.0), row.operand_bytes / kMiB,
                        row.dma_bytes / kMiB, row.flushed_bytes / kMiB);
  }
  return text;
}

}  // namespace

Result<std::string> profile_table(const std::string& trace_path) {
  const auto trace = nlohmann::json::parse(std::ifstream(trace_path), nullptr, false);
  const std::string units = merge_unit_traces(trace_path);
  if (!trace.is_object())
    return Status::error("the plugin wrote no trace: only Hexatile's own engines can be profiled");

  std::string engine;
  std::string fallbacks;
  std::map<std::pair<std::string, std::string>, Row> sums;
  for (const nlohmann::json& event : trace.at("traceEvents")) {
    const nlohmann::json& args = event.at("args");
    const std::string name = event.at("name");
    if (event.at("ph") == "M") {
      engine = args.at("name");
    } else if (event.at("cat") == "fallback") {
      fallbacks += fmt::format("  {} ({}): {}\n", name, args.value("tensor", ""), args.value("reason", ""));
    } else {
      const std::string ops = name.substr(0, name.find(" ("));
      const std::string unit = args.at("unit");
      Row& row = sums.try_emplace({ops, unit}, Row{ops, unit}).first->second;
      ++row.calls;
      row.microseconds += event.value("dur", 0.0);
      row.operand_bytes += args.value("operand_bytes", 0.0);
      row.dma_bytes += args.value("dma_read_bytes", 0.0) + args.value("dma_written_bytes", 0.0);
      row.flushed_bytes += args.value("flushed_bytes", 0.0);
    }
  }

  std::vector<Row> rows;
  rows.reserve(sums.size());
  for (auto& [key, row] : sums) rows.push_back(std::move(row));
  const bool simulated = !os::get_env("HEXATILE_SIMULATE").empty() && Device{"", engine}.is_npu();
  const char* caveat = !units.empty()
                           ? "NPU times are modelled by the emulator's clock, not measured on a chip.\n"
                       : simulated ? "Times are the simulator's, and say nothing of a chip's.\n"
                                   : "";
  return fmt::format(
      "{}\n{}\n{}{}\n{}", engine, caveat, format_rows(std::move(rows)), units,
      fallbacks.empty() ? "The device declined no op.\n" : "Left to llama.cpp's CPU backend:\n" + fallbacks);
}

}  // namespace hexatile::tool

#include "tool/benchmark.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "os/process.h"
#include "tool/llama.h"

namespace hexatile::tool {
namespace {

constexpr std::chrono::hours kDeadline{1};

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

}  // namespace

Result<Contest> Contest::gather() {
  const auto program = find_llama_program("llama-bench");
  const auto plugin = find_plugin();
  if (!program.ok() || !plugin.ok()) return program.ok() ? plugin.status() : program.status();
  Contest contest;
  contest.program_ = *program;
  contest.plugin_ = *plugin;
  for (const char* compute : {"npu", "hybrid", "cpu"}) {
    if (Status added = contest.add_ours(compute); !added.ok()) return added;
  }

  contest.select(
      contest.entrants_.emplace_back(Entrant{"llama.cpp CPU", "", "none", "llama.cpp's CPU backend"}));
  const Result<DeviceList> theirs = list_devices(*program);
  if (!theirs.ok()) return theirs.status();
  for (const Device& device : theirs->devices) {
    if (device.name != "BLAS")
      contest.entrants_.push_back({"llama.cpp " + device.name, "", device.name, device.description});
  }
  return contest;
}

Status Contest::add_ours(const std::string& compute) {
  Entrant entrant{compute, compute};
  if (compute == "hybrid") entrant.failure = entrants_.front().failure;
  select(entrant);
  const Result<DeviceList> list = list_devices(program_);
  if (!list.ok()) return list.status();
  for (const Device& device : list->devices) {
    if (!device.is_ours()) continue;
    entrant.devices += (entrant.devices.empty() ? "" : "/") + device.name;
    entrant.description = device.description.substr(device.description.find(' ') + 1);
  }
  if (entrant.devices.empty())
    return Status::error("{} did not load the plugin: {}", program_.string(), list->complaint);
  if (entrant.description.starts_with("unavailable")) entrant.failure = entrant.description;
  entrants_.push_back(std::move(entrant));
  return {};
}

void Contest::select(const Entrant& entrant) const {
  if (entrant.compute.empty()) {
    unset_variable("GGML_BACKEND_PATH");
  } else {
    set_variable("GGML_BACKEND_PATH", plugin_.string());
    set_variable("HEXATILE_COMPUTE", entrant.compute);
  }
}

void Contest::time(Entrant& entrant, LlamaArguments arguments) const {
  select(entrant);
  arguments.prefer({{"-dev"}}, entrant.devices);
  arguments.prefer({{"-r"}}, "1");
  arguments.prefer({{"-o"}}, "jsonl");
  const Result<Finished> finished = run_program(program_, arguments.all(), kDeadline);
  if (!finished.ok()) {
    entrant.failure = "failed: " + finished.status().message();
    return;
  }

  const size_t before = entrant.prefill.size();
  std::string complaint = fmt::format("exit code {}", finished->exit_code);
  std::istringstream output(finished->output);
  for (std::string line; std::getline(output, line);) {
    const auto test = nlohmann::json::parse(line, nullptr, false);
    if (test.is_object()) {
      (test.value("n_prompt", 0) != 0 ? entrant.prefill : entrant.decode)
          .push_back(test.value("avg_ts", 0.0));
    } else if (line.find("error") != std::string::npos) {
      complaint = line;
    }
  }
  if (finished->exit_code != 0) {
    entrant.failure = "failed: " + complaint;
  } else if (entrant.prefill.size() != before + 1 || entrant.decode.size() != before + 1) {
    entrant.failure = "failed: give each of llama-bench's options one value";
  }
}

void Contest::run(const LlamaArguments& arguments, uint32_t rounds, const Progress& progress) {
  std::vector<Entrant*> able;
  for (Entrant& entrant : entrants_) {
    if (entrant.failure.empty()) able.push_back(&entrant);
  }
  const size_t total = rounds * able.size();
  for (size_t turn = 0; turn < total; ++turn) {
    // Each round starts one further on.
    Entrant& entrant = *able[(turn + turn / able.size()) % able.size()];
    progress(turn, total, entrant.name);
    if (entrant.failure.empty()) time(entrant, arguments);
  }
  progress(total, total, "");
}

bool Contest::has_results() const {
  return std::ranges::any_of(entrants_, [](const Entrant& entrant) { return entrant.failure.empty(); });
}

std::string Contest::table() const {
  std::string text = fmt::format("{:18} {:>14} {:>14}  engine\n", "", "prefill tok/s", "decode tok/s");
  for (const Entrant& entrant : entrants_) {
    text += entrant.failure.empty()
                ? fmt::format("{:18} {:14.1f} {:14.1f}  {}\n", entrant.name, median(entrant.prefill),
                              median(entrant.decode), entrant.description)
                : fmt::format("{:18} {:>14} {:>14}  {}\n", entrant.name, "-", "-", entrant.failure);
  }
  if (std::ranges::any_of(entrants_, &Entrant::simulated)) {
    text += "\nSimulated rows show the simulator's speed, which says nothing of a chip's.\n";
  }
  return text;
}

std::string Contest::json() const {
  auto rows = nlohmann::ordered_json::array();
  for (const Entrant& entrant : entrants_) {
    nlohmann::ordered_json row = {
        {"name", entrant.name}, {"engine", entrant.description}, {"simulated", entrant.simulated()}};
    if (entrant.failure.empty()) {
      row["prefill_tokens_per_second"] = median(entrant.prefill);
      row["decode_tokens_per_second"] = median(entrant.decode);
    } else {
      row["error"] = entrant.failure;
    }
    rows.push_back(std::move(row));
  }
  return nlohmann::ordered_json{{"results", rows}}.dump(2, ' ', false,
                                                        nlohmann::json::error_handler_t::replace) +
         "\n";
}

}  // namespace hexatile::tool

#include "tool/plan/report.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "tool/json.h"

namespace hexatile::tool::plan {
namespace {

// Quotes a word for a POSIX shell.
std::string shell_word(const std::string& word) {
  const bool plain = !word.empty() && std::ranges::all_of(word, [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("-_./,:=+").find(static_cast<char>(letter)) != std::string::npos;
  });
  if (plain) return word;
  std::string text = "'";
  for (const char letter : word) text += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return text + "'";
}

std::string shell_line(const CommandLine& command) {
  std::string line;
  for (const auto& [name, value] : command.variables) line += fmt::format("{}={} ", name, shell_word(value));
  for (const std::string& word : command.words) line += shell_word(word) + " ";
  line.pop_back();
  return line;
}

std::string counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string describe(const Model& model) {
  std::string text = fmt::format("{}, {:.3g}B parameters, {}, {}", model.architecture, model.parameters / 1e9,
                                 size_text(model.file_bytes), counted(model.layers.size(), "layer"));
  if (const auto count = std::ranges::count_if(model.layers, &Layer::windowed); count > 0)
    text += fmt::format(", {} with a window of {}", count, model.window);
  if (const auto count = std::ranges::count_if(model.layers, &Layer::state_bytes); count > 0)
    text += fmt::format(", {} recurrent", count);
  if (model.experts > 0) text += fmt::format(", {} of {} experts", model.experts_used, model.experts);
  return text;
}

std::string describe(const Machine& machine) {
  return fmt::format("{}{}, {} of RAM, of which {} can be spared{}",
                     machine.title.empty() ? "this one" : machine.title,
                     machine.chip.empty() ? "" : " (" + machine.chip + ")", size_text(machine.ram_bytes),
                     size_text(machine.budget_bytes), machine.is_present ? " now" : "");
}

std::vector<std::string> describe_setup(const Plan& plan) {
  const Setup& setup = plan.setup;
  return {fmt::format("{} tokens; {}", setup.context,
                      plan.largest_context == 0
                          ? "none fits"
                          : fmt::format("the largest that fits is {}", plan.largest_context)),
          fmt::format("{}, batches of {}, {}/{} cache, {} a slot, prompt cache {}",
                      counted(setup.slots, "slot"), setup.batch, ggml_type_name(setup.key_type),
                      ggml_type_name(setup.value_type), counted(setup.checkpoints, "checkpoint"),
                      setup.prompt_cache_bytes == 0 ? "off" : size_text(setup.prompt_cache_bytes))};
}

uint64_t mapped_bytes(const Plan& plan) { return plan.setup.maps_file ? plan.model.lookup_bytes : 0; }

std::vector<std::string> describe_memory(const Plan& plan) {
  std::vector<std::string> lines;
  for (const MemoryKind& kind : kMemoryKinds) {
    if (const uint64_t bytes = plan.memory.*kind.bytes; bytes > 0)
      lines.push_back(fmt::format("{:>9}  {}", size_text(bytes), kind.title));
  }
  lines.push_back(fmt::format("{:>9}  in all", size_text(plan.memory.total())));
  if (mapped_bytes(plan) > 0)
    lines.push_back(fmt::format("{:>9}  of embeddings stay in the file, and do not count",
                                size_text(mapped_bytes(plan))));
  return lines;
}

std::vector<std::string> describe_sessions(const Plan& plan) {
  if (plan.sessions.empty()) return {"none: " + plan.machine.why_no_npu};
  std::vector<std::string> sizes(plan.sessions.size());
  std::ranges::transform(plan.sessions, sizes.begin(), size_text, &Session::bytes);
  std::vector<std::string> lines = {fmt::format("{}, holding {}; a session addresses {}",
                                                plan.sessions.size(), fmt::join(sizes, " + "),
                                                size_text(plan.machine.address_space_bytes))};
  lines.push_back(plan.remapped_bytes() == 0
                      ? "nothing is remapped"
                      : fmt::format("up to {} is remapped for each token", size_text(plan.remapped_bytes())));
  if (plan.sessions.size() > 1 || plan.remapped_bytes() > 0)
    lines.emplace_back("sessions add address space, not compute");
  return lines;
}

double full_context_ceiling(const Plan& plan) {
  return plan.decode_ceiling(plan.machine.dram_mb_per_s, plan.cache_bytes_per_token);
}

// The NPU alone cannot use all of the chip's memory bandwidth.
double npu_ceiling(const Plan& plan) {
  return plan.sessions.empty() ? 0 : plan.decode_ceiling(plan.machine.dma_mb_per_s, 0);
}

std::vector<std::string> describe_speed(const Plan& plan) {
  const auto rate = [](Figure figure) {
    return fmt::format("{:.1f} GB/s{}", figure.value / 1e3, figure.known() ? "" : ", assumed");
  };
  std::vector<std::string> lines = {
      fmt::format("a token reads {} of weights", size_text(plan.model.bytes_per_token))};
  if (plan.decode_ceiling() == 0) {
    lines.push_back(fmt::format("the memory's bandwidth is unknown; each 10 GB/s allows {:.1f} tokens/s",
                                1e10 / std::max<uint64_t>(plan.model.bytes_per_token, 1)));
    return lines;
  }
  lines.push_back(
      fmt::format("at most {:.1f} tokens/s by the memory's bandwidth ({}); {:.1f} with the context full",
                  plan.decode_ceiling(), rate(plan.machine.dram_mb_per_s), full_context_ceiling(plan)));
  if (npu_ceiling(plan) > 0)
    lines.push_back(fmt::format("at most {:.1f} on the NPU alone, by its DMA ({})", npu_ceiling(plan),
                                rate(plan.machine.dma_mb_per_s)));
  lines.emplace_back("these are ceilings, not measurements");
  return lines;
}

std::vector<Fallback> fallbacks(const Plan& plan) {
  std::vector<Fallback> list = plan.model.fallbacks;
  if (plan.sessions.empty()) list.insert(list.begin(), {"everything", plan.machine.why_no_npu});
  return list;
}

Json number_or_null(double value) { return value > 0 ? Json(value) : Json(); }

}  // namespace

std::string text_report(const Plan& plan, const CommandLine& command) {
  std::string text;
  const auto section = [&](std::string_view title, const std::vector<std::string>& lines) {
    text += fmt::format("{:<10}{}\n", title, fmt::join(lines, "\n          "));
  };
  section("Model", {describe(plan.model)});
  section("Device", {describe(plan.machine)});
  section("Fits", {plan.fits ? "yes" : "no: " + plan.refusal});
  section("Context", describe_setup(plan));
  section("Memory", describe_memory(plan));
  section("Sessions", describe_sessions(plan));
  std::vector<std::string> lines;
  for (const Fallback& fallback : fallbacks(plan)) lines.push_back(fallback.what + ": " + fallback.why);
  section("Off NPU", lines.empty() ? std::vector<std::string>{"nothing that the header shows"} : lines);
  section("Decode", describe_speed(plan));
  if (plan.fits) section("Command", {shell_line(command)});
  return text;
}

std::string json_report(const Plan& plan, const CommandLine& command) {
  const Model& model = plan.model;
  const Setup& setup = plan.setup;
  constexpr std::array kEngines{"npu", "cpu", "gpu"};
  Json memory;
  for (const MemoryKind& kind : kMemoryKinds) memory[kind.key] = plan.memory.*kind.bytes;
  Json session_bytes = Json::array();
  for (const Session& session : plan.sessions) session_bytes.push_back(session.bytes);
  Json off_npu = Json::array();
  for (const Fallback& fallback : fallbacks(plan))
    off_npu.push_back({{"what", fallback.what}, {"why", fallback.why}});
  Json variables = Json::object();
  for (const auto& [name, value] : command.variables) variables[name] = value;

  const Json report = {
      {"fits", plan.fits},
      {"refusal", plan.fits ? Json() : Json(plan.refusal)},
      {"memory_bytes", plan.memory.total()},
      {"memory", memory},
      {"file_mapped_bytes", mapped_bytes(plan)},
      {"context", setup.context},
      {"largest_context", plan.largest_context},
      {"slots", setup.slots},
      {"batch", setup.batch},
      {"checkpoints", setup.checkpoints},
      {"prompt_cache_bytes", setup.prompt_cache_bytes},
      {"sessions", plan.sessions.size()},
      {"session_bytes", session_bytes},
      {"remapped_bytes_per_token", plan.remapped_bytes()},
      {"off_npu", off_npu},
      {"decode",
       {{"bytes_per_token", model.bytes_per_token},
        {"ceiling_tokens_per_second", number_or_null(plan.decode_ceiling())},
        {"full_context_ceiling_tokens_per_second", number_or_null(full_context_ceiling(plan))},
        {"npu_ceiling_tokens_per_second", number_or_null(npu_ceiling(plan))}}},
      {"model",
       {{"path", model.path},
        {"architecture", model.architecture},
        {"parameters", model.parameters},
        {"bytes", model.file_bytes},
        {"layers", model.layers.size()},
        {"trained_context", model.trained_context}}},
      {"device",
       {{"chip", plan.machine.chip},
        {"engine", kEngines.at(static_cast<size_t>(plan.machine.engine))},
        {"ram_bytes", plan.machine.ram_bytes},
        {"budget_bytes", plan.machine.budget_bytes},
        {"address_space_bytes", plan.sessions.empty() ? 0 : plan.machine.address_space_bytes}}},
      {"command", {{"variables", variables}, {"arguments", command.words}, {"shell", shell_line(command)}}}};
  return json_text(report);
}

}  // namespace hexatile::tool::plan

// `hexatile bench`: one model on each of our engines and on llama.cpp's own backends, through llama-bench.
#include <fstream>

#include "sim/settings/settings.h"
#include "tool/command.h"
#include "tool/json.h"
#include "tool/llama.h"
#include "tool/llama_arguments.h"
#include "tool/model_file.h"
#include "tool/text.h"

namespace hexatile::tool {
namespace {

constexpr const char* kFooter =
    "Other arguments go to llama-bench, such as -t THREADS, -d DEPTH and -ctk q8_0, with one value each.\n\n"
    "The backends alternate, and the table has their medians. One that this device lacks gets a row\n"
    "that says why. --json prints {\"results\": [...]}, each with name, engine, simulated, and either\n"
    "prefill_tokens_per_second and decode_tokens_per_second, or error.\n\n"
    "Examples:\n"
    "  hexatile bench model.gguf\n"
    "  hexatile bench model.gguf -p 128 -n 16 --json\n";

struct BenchOptions {
  std::string model;
  uint32_t prompt = 512;
  uint32_t generate = 64;
  uint32_t rounds = 3;
  bool json = false;
} options;

constexpr std::chrono::hours kTimeout{1};

// One way to run the model: a row of the table.
struct Backend {
  std::string name;
  std::string devices;  // for llama-bench's -dev
  std::string description;
  os::Environment environment;
  bool simulated = false;
  bool modelled = false;  // timed by the emulator's clock
  std::string error{};
  std::vector<double> prefill{};  // tokens a second, in each round
  std::vector<double> decode{};
};

void show_progress(size_t done, size_t total, std::string_view name) {
  constexpr size_t kWidth = 24;
  const size_t filled = kWidth * done / total;
  if (!os::is_terminal(os::Stream::kError)) {
    if (done < total) fmt::print(stderr, "{}/{} {}\n", done + 1, total, name);
  } else if (done < total) {
    fmt::print(stderr, "\r\x1b[K[{}{}] {}/{} {}", std::string(filled, '#'), std::string(kWidth - filled, '.'),
               done + 1, total, name);
  } else {
    fmt::print(stderr, "\r\x1b[K");
  }
}

Result<std::vector<Backend>> find_backends(const std::filesystem::path& program, const Settings& settings) {
  const auto plugin = find_plugin();
  if (!plugin.ok()) return plugin.status();
  std::vector<Backend> backends;
  for (const std::string compute : {"npu", "hybrid", "cpu"}) {
    Backend backend{.name = compute,
                    .environment = {{"GGML_BACKEND_PATH", plugin->string()}, {"HEXATILE_COMPUTE", compute}}};
    // Without an NPU, hybrid would fall back to the CPU engine.
    if (compute == "hybrid") backend.error = backends.front().error;
    const Result<std::vector<Device>> devices = list_our_devices(program, backend.environment);
    if (!devices.ok()) return devices.status();
    for (const Device& device : *devices)
      backend.devices += (backend.devices.empty() ? "" : "/") + device.name;
    backend.description = devices->front().engine();
    backend.simulated = sim::is_simulated(settings) && devices->front().is_npu();
    backend.modelled = backend.simulated && sim::is_clocked(settings) && compute == "npu";
    if (devices->front().is_unavailable()) backend.error = backend.description;
    backends.push_back(std::move(backend));
  }
  const os::Environment no_plugin = {{"GGML_BACKEND_PATH", ""}};
  const Result<DeviceList> list = list_devices(program, no_plugin);
  if (!list.ok()) return list.status();
  backends.push_back({"llama.cpp CPU", "none", "llama.cpp's CPU backend", no_plugin});
  for (const Device& device : list->devices) {
    if (device.name != "BLAS")
      backends.push_back({"llama.cpp " + device.name, device.name, device.description, no_plugin});
  }
  return backends;
}

// The clock counts all of a process's model work, so prefill, decode and the depth before them run
// separately.
Status run_modelled(const std::filesystem::path& program, Backend& backend, const LlamaArguments& arguments) {
  const auto stats =
      std::filesystem::temp_directory_path() / fmt::format("hexatile-bench-{}.json", os::process_id());
  const std::string depth = arguments.find({{"-d", "--n-depth"}}).value_or("0");
  // llama-bench takes a repeated option as a list of tests.
  os::Arguments common = arguments.all();
  for (const char* name : {"-p", "-n", "-d", "--n-depth"}) {
    if (const auto found = std::ranges::find(common, name); common.end() - found >= 2)
      common.erase(found, found + 2);
  }
  os::Environment environment = backend.environment;
  environment.emplace_back("HEXATILE_STATS", stats.string());
  std::vector<double> microseconds;
  for (const os::Arguments& test : {os::Arguments{"-p", depth, "-n", "0"},
                                    {"-p", std::to_string(options.prompt), "-n", "0", "-d", depth},
                                    {"-p", "0", "-n", std::to_string(options.generate), "-d", depth}}) {
    os::Arguments all = common;
    all.insert(all.end(), test.begin(), test.end());
    all.insert(all.end(), {"--no-warmup", "-dev", backend.devices});
    const Result<os::ChildResult> child = os::run_program(program, all, kTimeout, environment);
    const Json counters = Json::parse(std::ifstream(stats), nullptr, false);
    std::filesystem::remove(stats);
    if (!child.ok()) return child.status();
    if (child->exit_code != 0 || !counters.is_object())
      return Status::error("llama-bench ended with code {}", child->exit_code);
    microseconds.push_back(counters.value("/clock/microseconds"_json_pointer, 0.0));
  }
  backend.prefill.push_back(1e6 * options.prompt / (microseconds[1] - microseconds[0]));
  backend.decode.push_back(1e6 * options.generate / (microseconds[2] - microseconds[0]));
  return {};
}

Status run_round(const std::filesystem::path& program, Backend& backend, LlamaArguments arguments) {
  // The clock gives the same figures in every round.
  if (backend.modelled) return backend.prefill.empty() ? run_modelled(program, backend, arguments) : Status();
  arguments.set_default({{"-dev"}}, backend.devices);
  const Result<os::ChildResult> child =
      os::run_program(program, arguments.all(), kTimeout, backend.environment);
  if (!child.ok()) return child.status();
  const size_t rounds = backend.prefill.size() + 1;
  std::string_view last_message;
  for (const std::string_view line : split(child->output, "\n")) {
    const Json test = Json::parse(line, nullptr, false);
    if (!test.is_object())
      last_message = line;
    else
      (test.value("n_prompt", 0) != 0 ? backend.prefill : backend.decode)
          .push_back(test.value("avg_ts", 0.0));
  }
  if (child->exit_code != 0) return Status::error("exit code {}: {}", child->exit_code, last_message);
  if (backend.prefill.size() == rounds && backend.decode.size() == rounds) return {};
  return Status::error("give each of llama-bench's options one value");
}

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

void print_results(const std::vector<Backend>& backends) {
  Json rows = Json::array();
  std::string table = fmt::format("{:18} {:>14} {:>14}  engine\n", "", "prefill tok/s", "decode tok/s");
  for (const Backend& backend : backends) {
    Json& row = rows.emplace_back(Json{{"name", backend.name},
                                       {"engine", backend.description},
                                       {"simulated", backend.simulated},
                                       {"modelled", backend.modelled}});
    if (backend.error.empty()) {
      row["prefill_tokens_per_second"] = median(backend.prefill);
      row["decode_tokens_per_second"] = median(backend.decode);
      table += fmt::format("{:18} {:14.1f} {:14.1f}  {}\n", backend.name, median(backend.prefill),
                           median(backend.decode), backend.description);
    } else {
      row["error"] = backend.error;
      table += fmt::format("{:18} {:>14} {:>14}  {}\n", backend.name, "-", "-", backend.error);
    }
  }
  if (backends.front().modelled)
    table += "\nThe npu row is modelled by the emulator's clock, not measured on a chip.";
  if (std::ranges::any_of(backends, &Backend::simulated)) {
    table += fmt::format("\n{} rows show the simulator's speed, which says nothing of a chip's.\n",
                         backends.front().modelled ? "Other simulated" : "Simulated");
  }
  fmt::print("{}", options.json ? json_text({{"results", rows}}) : table);
}

ExitCode bench(const os::Arguments& llama_arguments) {
  const Result<Settings> settings = sim::full_settings_from_environment();
  if (!settings.ok()) return fail(kBadUsage, settings.status());
  if (const Result<ModelFile> model = ModelFile::open(options.model); !model.ok())
    return fail(kBadModel, model.status());
  const auto program = find_llama_program("llama-bench");
  auto backends = program.ok() ? find_backends(*program, *settings) : program.status();
  if (!backends.ok()) return fail(kNotInstalled, backends.status());
  // llama-bench would read the path as a list of models.
  if (options.model.find(',') != std::string::npos)
    return fail(kBadUsage,
                Status::error("llama-bench cannot take a path with a comma: rename or link the model"));

  LlamaArguments arguments(llama_arguments);
  arguments.set_default({{"-m"}}, options.model);
  arguments.set_default({{"-p"}}, std::to_string(options.prompt));
  arguments.set_default({{"-n"}}, std::to_string(options.generate));
  arguments.set_default({{"-fa", "--flash-attn"}}, "1");
  arguments.set_default({{"-r"}}, "1");
  arguments.set_default({{"-o"}}, "jsonl");
  std::vector<Backend*> usable;
  for (Backend& backend : *backends) {
    if (backend.error.empty()) usable.push_back(&backend);
  }
  // The backends alternate, and each round starts with the next, so that heat and other load favour none.
  const size_t total = options.rounds * usable.size();
  for (size_t index = 0; index < total; ++index) {
    Backend& backend = *usable[(index + index / usable.size()) % usable.size()];
    show_progress(index, total, backend.name);
    const Status status = backend.error.empty() ? run_round(*program, backend, arguments) : Status{};
    if (!status.ok()) backend.error = "failed: " + status.message();
  }
  show_progress(total, total, "");
  print_results(*backends);
  return std::ranges::count(*backends, "", &Backend::error) != 0 ? kSuccess : kLlamaFailed;
}

}  // namespace

Command bench_command() {
  const Options own = {{"MODEL,-m,--model", &options.model, "A GGUF file", "FILE", {.is_path = true}},
                       {"-p,--prompt-tokens", Count{&options.prompt, 1 << 20}, "Tokens of prefill", "N"},
                       {"-n,--generate", Count{&options.generate, 1 << 20}, "Tokens of decode", "N"},
                       {"-r,--rounds", Count{&options.rounds, 100}, "Runs of each backend", "N"},
                       {"--json", &options.json, "Print JSON instead of a table"}};
  return {"bench", "Compare npu, hybrid, cpu and llama.cpp's own backends on this device",
          kFooter, with_settings(own),
          bench,   {"llama-bench"}};
}

}  // namespace hexatile::tool

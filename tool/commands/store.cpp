// `hexatile pull`, `list` and `rm`: the cache of models from Hugging Face.
#include <functional>

#include "os/file.h"
#include "tool/json.h"
#include "tool/launch.h"
#include "tool/text.h"

namespace hexatile::tool {
namespace {

using hub::Candidate;

constexpr const char* kPullFooter =
    "It prints the file's path. An interrupted download resumes, and every file is checked against the hub's "
    "SHA-256.\n\n"
    "Examples:\n"
    "  hexatile pull OWNER/NAME-GGUF                            the best format that fits this device\n"
    "  hexatile pull OWNER/NAME-GGUF:Q8_0\n"
    "  hexatile pull OWNER/NAME-GGUF --chip \"8 Gen 2\" --ram 8G  the best for a phone\n"
    "  hexatile pull OWNER/NAME-GGUF/mmproj-F16.gguf            any one file, also by its URL\n";

constexpr const char* kRemoveFooter =
    "The cache is shared with `hf` and llama.cpp. Files other than GGUF stay unless they are named in "
    "full.\n\n"
    "Examples:\n"
    "  hexatile rm OWNER/NAME-GGUF:Q8_0\n"
    "  hexatile rm OWNER/NAME-GGUF --all\n";

ModelOptions options;
bool json = false;
bool all = false;

Json describe(const std::string& repository, const Candidate& file) {
  return {{"name", repository + "/" + file.name()},
          {"repository", repository},
          {"file", file.name()},
          {"parts", file.parts.size()},
          {"bytes", file.bytes()},
          {"path", file.parts.front().local.string()}};
}

ExitCode pull(const os::Arguments& /*llama_arguments*/) {
  const Result<plan::Machine> machine = find_machine(options);
  if (!machine.ok()) return fail(kBadUsage, machine.status());
  LlamaArguments arguments({});
  if (options.context) arguments.set(plan::kContextOption, options.context);
  const plan::Planner planner{.machine = *machine,
                              .program = plan::Program::kChat,
                              .arguments = arguments,
                              .wants_hub_projector = !options.no_projector};
  if (const Status valid = plan::read_request({}, planner, arguments).status(); !valid.ok())
    return fail(kBadUsage, valid);
  Result<hub::Address> address = hub::parse_address(options.model);
  if (!address.ok()) return fail(kBadUsage, address.status());
  address->could_be_path = false;

  Result<hub::HubModel> found = hub::HubModel::find(*address, hub::Purpose::kPull, planner);
  if (!found.ok()) return fail(kBadModel, found.status());
  if (found->is_too_large() && !options.force) {
    return fail(kDoesNotFit, Status::error("{}: {}. --force downloads it anyway", found->file().name(),
                                           planner.plan(found->model())->refusal));
  }
  if (const Status status = found->download(); !status.ok()) return fail(kBadModel, status);
  fmt::print("{}",
             json ? json_text(describe(address->repository, found->file())) : found->model().path + "\n");
  return kSuccess;
}

ExitCode list(const os::Arguments& /*llama_arguments*/) {
  Json report = {{"models", Json::array()}, {"unfinished", Json::array()}, {"bytes", 0}};
  std::string text;
  uint64_t total = 0;
  std::set<std::filesystem::path> counted;  // snapshots share the files that have not changed
  for (const std::string& repository : hub::cached_repositories()) {
    std::set<std::string> names;
    for (const Candidate& file : hub::cached_files(repository, "")) {
      std::error_code ignored;
      if (!file.is_gguf() ||
          !counted.insert(std::filesystem::canonical(file.parts.front().local, ignored) / file.name()).second)
        continue;
      report["models"].push_back(describe(repository, file));
      text +=
          fmt::format("{:>10}  {}/{}{}\n", plan::size_text(file.bytes()), repository, printable(file.name()),
                      names.insert(file.name()).second ? "" : " (another version)");
      total += file.bytes();
    }
    uint64_t bytes = 0;
    for (const auto& path : hub::unfinished_files(repository)) bytes += os::size_of(path);
    if (bytes == 0) continue;
    report["unfinished"].push_back({{"repository", repository}, {"bytes", bytes}});
    text += fmt::format("{:>10}  {} (unfinished downloads)\n", plan::size_text(bytes), repository);
    total += bytes;
  }
  report["bytes"] = total;
  if (json)
    fmt::print("{}", json_text(report));
  else if (text.empty())
    warn("the cache has no models: `hexatile pull OWNER/NAME` downloads one");
  else
    fmt::print("{}{:>10}  in all\n", text, plan::size_text(total));
  return kSuccess;
}

// The names of the files that `rm` removes.
Result<std::set<std::string>> names_to_remove(const hub::Address& address,
                                              const std::vector<Candidate>& cached) {
  std::vector<Candidate> files = hub::newest_versions(cached);
  if (address.tag.empty() && address.path.empty()) {
    std::erase_if(files, [](const Candidate& file) { return !file.is_gguf(); });
  } else {
    const Result<hub::Matches> matches = hub::match(files, address);
    if (!matches.ok()) return matches.status();
    files = matches->candidates;
  }
  if (std::ranges::count_if(files, std::not_fn(&Candidate::is_projector)) > 1 && !all)
    return Status::error("name one file, or give --all: the cache has {}", hub::names_of(files));
  std::set<std::string> names;
  for (const Candidate& file : files) names.insert(file.name());
  return names;
}

ExitCode remove(const os::Arguments& /*llama_arguments*/) {
  const Result<hub::Address> address = hub::parse_address(options.model);
  if (!address.ok()) return fail(kBadUsage, address.status());
  const std::string& repository = address->repository;
  const auto cached =
      hub::cached_files(repository, address->revision == hub::kMainBranch ? "" : address->revision);
  std::vector<std::filesystem::path> paths;
  if (address->tag.empty() && address->path.empty()) paths = hub::unfinished_files(repository);
  const auto names = cached.empty() ? std::set<std::string>() : names_to_remove(*address, cached);
  if (!names.ok()) return fail(kBadModel, Status::error("{}: {}", repository, names.status().message()));
  for (const Candidate& file : cached) {
    if (!names->contains(file.name())) continue;
    for (const hub::File& part : file.parts) paths.push_back(part.local);
  }
  if (paths.empty())
    return fail(kBadModel,
                Status::error("{} is not in the cache: `hexatile list` shows what is", options.model));
  const Result<uint64_t> freed = hub::remove_files(repository, paths);
  if (!freed.ok()) return fail(kBadModel, freed.status());
  std::string text;
  for (const std::string& name : *names) text += fmt::format("removed {}/{}\n", repository, printable(name));
  fmt::print("{}", json
                       ? json_text({{"repository", repository}, {"removed", *names}, {"freed_bytes", *freed}})
                       : fmt::format("{}freed {}\n", text, plan::size_text(*freed)));
  return kSuccess;
}

}  // namespace

Command pull_command() {
  return {"pull",
          "Download a model from Hugging Face",
          kPullFooter,
          {{"MODEL", &options.model, "OWNER/NAME[:TAG], or the URL of a repository or a file", "ADDRESS"},
           {"--chip", &options.chip, "Choose for this chip, with 12G unless --ram says otherwise", "NAME"},
           {"--ram", &options.ram, "Choose for this much RAM in all, such as 12G", "SIZE"},
           {"--ctx", &options.context, "Choose a file that fits with this context", "N"},
           {"--no-mmproj", &options.no_projector, "Leave out the model's projector"},
           {"--force", &options.force, "Download the smallest file if none fits"},
           {"--json", &json, "Print JSON"}},
          pull};
}

Command list_command() {
  return {"list",
          "List the downloaded models, with their sizes",
          "Examples:\n  hexatile list --json\n",
          {{"--json", &json, "Print JSON"}},
          list};
}

Command remove_command() {
  return {"rm",
          "Remove a downloaded model",
          kRemoveFooter,
          {{"MODEL", &options.model, "A name from `hexatile list`, or OWNER/NAME[:TAG]", "ADDRESS"},
           {"--all", &all, "Remove every GGUF file that matches"},
           {"--json", &json, "Print JSON"}},
          remove};
}

}  // namespace hexatile::tool

#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/settings.h"
#include "tool/llama_arguments.h"

namespace hexatile::tool {

// Ways to run a model on this device, timed in turns so that heat and other load favour none.
class Contest {
 public:
  using Progress = std::function<void(size_t done, size_t total, std::string_view name)>;

  static Result<Contest> gather();

  void run(const LlamaArguments& arguments, uint32_t rounds, const Progress& progress);

  bool has_results() const;
  // Medians, in tokens a second.
  std::string table() const;
  std::string json() const;

 private:
  struct Entrant {
    std::string name;
    std::string compute;  // empty for llama.cpp's own backends
    std::string devices;
    std::string description;
    std::string failure;
    std::vector<double> prefill;
    std::vector<double> decode;

    bool simulated() const { return description.find("simulated") != std::string::npos; }
  };

  Status add_ours(const std::string& compute);
  void select(const Entrant& entrant) const;
  void time(Entrant& entrant, LlamaArguments arguments) const;

  std::filesystem::path program_;
  std::filesystem::path plugin_;
  std::vector<Entrant> entrants_;
};

}  // namespace hexatile::tool

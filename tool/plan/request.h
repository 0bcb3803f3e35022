#pragma once

#include <optional>
#include <string>

#include "tool/llama_arguments.h"
#include "tool/plan/memory.h"

namespace hexatile::tool::plan {

enum class Program : uint8_t { kServer, kChat, kAnswer };

// "llama-server", "llama-cli" or "llama-completion".
std::string_view name_of(Program program);

// The user's choices. The plan chooses the fields that are unset.
struct Request {
  Program program = Program::kServer;
  Setup fixed;  // all but the five fields below
  std::optional<uint64_t> context;
  std::optional<uint64_t> batch;
  std::optional<uint64_t> slots;
  std::optional<uint64_t> checkpoints;
  std::optional<uint64_t> prompt_cache_bytes;

  std::optional<Model> draft;
  Setup draft_fixed;
  uint64_t extra_weight_bytes = 0;  // adapters and a projector
};

inline const LlamaOption kContextOption{{"--ctx-size", "-c"}, "LLAMA_ARG_CTX_SIZE"};
inline const LlamaOption kDeviceOption{{"--device", "-dev"}, "LLAMA_ARG_DEVICE"};
inline const LlamaOption kDraftOption{{"--model-draft", "-md", "--spec-draft-model"},
                                      "LLAMA_ARG_SPEC_DRAFT_MODEL"};

// Adds our attention defaults to `arguments`, and then reads the request from them.
Result<Request> read_request(const Model& model, std::optional<Model> draft, Engine engine, Program program,
                             LlamaArguments& arguments);

struct Plan;

// Adds the arguments that make llama.cpp follow the plan, on these devices.
void add_plan_arguments(const Plan& plan, const std::vector<std::string>& devices, LlamaArguments& arguments);

}  // namespace hexatile::tool::plan

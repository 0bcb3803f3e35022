#pragma once

#include <optional>

#include "tool/hub/download.h"
#include "tool/plan/plan.h"

namespace hexatile::tool::hub {

enum class Purpose : uint8_t {
  kPlan,  // only the header is needed
  kRun,   // any cached version will do
  kPull,  // the hub's current version is needed, and a file named in full need not be a model
};

// The file that an address means, in the cache or still on the hub.
class HubModel {
 public:
  // Chooses the file. The hub is asked only if the cache cannot decide, and the cache stands in if the hub
  // does not answer.
  static Result<HubModel> find(const Address& address, Purpose purpose, const plan::Planner& planner);

  const Candidate& file() const { return file_; }
  // Only its path is set if kPull named a file in full.
  const plan::Model& model() const { return model_; }
  bool is_cached() const { return file_.is_cached(); }
  // Whether the choice was made by memory and even this file, the smallest, does not fit.
  bool is_too_large() const { return is_too_large_; }

  // Downloads the model's projector too. If the repository changes meanwhile, this chooses again and
  // downloads the new version.
  Status download();

 private:
  Status choose();
  Status choose_among(const Matches& matches);
  Status choose_by_tag(const std::vector<Candidate>& candidates);
  Status choose_by_memory(const std::vector<Candidate>& candidates);
  std::optional<Candidate> find_projector(const Candidate& model) const;
  Status download_projector();
  Result<plan::Model> inspect(Candidate& candidate) const;
  Status with_context(const Status& status) const;

  Address address_;
  Purpose purpose_ = Purpose::kRun;
  std::optional<plan::Planner> planner_;
  std::vector<Candidate> cached_;
  std::optional<Snapshot> snapshot_;
  Candidate file_;
  plan::Model model_;
  bool is_default_ = false;
  bool is_too_large_ = false;
};

}  // namespace hexatile::tool::hub

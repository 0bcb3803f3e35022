#include "tool/hub/store.h"

#include "base/log.h"
#include "tool/plan/plan.h"
#include "tool/text.h"

namespace hexatile::tool::hub {
namespace {

using Code = Status::Code;

constexpr int kMaxChanges = 2;  // times that the repository may change during one command
constexpr size_t kMaxTiedHeaders =
    4;  // more files than this with one tag are ambiguous without a look inside

Result<bool> is_copy_of(const Candidate& local, const Candidate& remote) {
  for (size_t index = 0; index < local.parts.size(); ++index) {
    Result<bool> same = has_contents(local.parts[index].local, remote.parts.at(index));
    if (!same.ok() || !*same) return same;
  }
  return true;
}

}  // namespace

Result<HubModel> HubModel::find(const Address& address, Purpose purpose, const plan::Planner& planner) {
  HubModel found;
  found.address_ = address;
  found.purpose_ = purpose;
  found.planner_ = planner;
  Status status = found.choose();
  for (int changes = 0; status.code() == Code::kChanged && changes < kMaxChanges; ++changes)
    status = found.choose();
  return status.ok() ? Result<HubModel>(std::move(found)) : found.with_context(status);
}

Status HubModel::with_context(const Status& status) const {
  if (address_.could_be_path && !snapshot_ && cached_.empty()) {
    return Status::error("{}{}{}: No such file or directory; as a Hugging Face repository: {}",
                         address_.repository, address_.path.empty() ? "" : "/", address_.path,
                         status.message());
  }
  return Status::error("{}: {}", address_.repository, status.message());
}

Status HubModel::choose() {
  snapshot_.reset();
  cached_ = newest_versions(cached_files(address_.repository, address_.revision));
  Result<Matches> local = match(cached_, address_);
  const Result<RepositoryCache> cache = RepositoryCache::open(address_.repository);
  const bool wants_default = address_.tag.empty() && address_.path.empty();
  const auto earlier =
      std::ranges::find(cached_, wants_default && cache.ok() ? cache->default_file() : "", &Candidate::name);
  if (earlier != cached_.end()) local = Matches{{*earlier}, true};
  if (purpose_ != Purpose::kPull && local.ok() && local->is_exact && choose_among(*local).ok() &&
      (model_.projector || planner_->projector || planner_->program != plan::Program::kImageAnswer))
    return {};

  if (is_env_true("HF_HUB_OFFLINE") || is_env_true("TRANSFORMERS_OFFLINE")) {
    if (local.ok()) return choose_among(*local);
    return Status::error("HF_HUB_OFFLINE is set, and the cache has {}",
                         cached_.empty() ? "nothing from it" : "only " + names_of(cached_));
  }
  const bool has_fallback = local.ok() && purpose_ != Purpose::kPull;
  Result<Snapshot> snapshot = Snapshot::fetch(address_, has_fallback);
  if (!snapshot.ok()) return has_fallback ? choose_among(*local) : snapshot.status();
  snapshot_ = std::move(*snapshot);
  const Result<Matches> remote = match(snapshot_->candidates(), address_);
  // The hub may have removed a file that the cache still holds.
  if (!remote.ok()) return has_fallback ? choose_among(*local) : remote.status();
  return choose_among(*remote);
}

Status HubModel::choose_among(const Matches& matches) {
  const std::vector<Candidate>& candidates = matches.candidates;
  const Candidate& first = candidates.front();
  if (!first.is_complete())
    return Status::error("it has {} of the {} parts of {}", first.parts.size(), first.part_count,
                         first.name());
  const bool is_cached = std::ranges::count(cached_, first.name(), &Candidate::name) != 0;
  if (snapshot_ && purpose_ != Purpose::kPlan && candidates.size() == 1 && !is_cached) {
    if (Status status = snapshot_->check_free_space(first); !status.ok()) return status;
  }
  if (purpose_ == Purpose::kPull && matches.is_file) {
    file_ = first;
    model_.path = first.parts.front().local.string();
    return {};
  }
  is_default_ = address_.tag.empty() && address_.path.empty();
  return address_.tag.empty() ? choose_by_memory(candidates) : choose_by_tag(candidates);
}

std::optional<Candidate> HubModel::find_projector(const Candidate& model) const {
  if (!planner_->wants_hub_projector || planner_->projector) return std::nullopt;
  const Candidate* found = purpose_ == Purpose::kPull ? nullptr : projector_for(model, cached_);
  if (found == nullptr && snapshot_) found = projector_for(model, snapshot_->candidates());
  return found != nullptr ? std::optional(*found) : std::nullopt;
}

// Reads the header, from the cache if that has a file of this name. Except for kPull, `candidate` then
// becomes the cached one.
Result<plan::Model> HubModel::inspect(Candidate& candidate) const {
  const auto cached = std::ranges::find(cached_, candidate.name(), &Candidate::name);
  const bool has_copy = cached != cached_.end();
  Result<plan::Model> model =
      has_copy ? plan::read_model(cached->parts.front().local.string()) : Status::error("");
  if (model.ok() && purpose_ != Purpose::kPull) candidate = *cached;
  if (!model.ok() && snapshot_) model = snapshot_->read_header(candidate);
  if (const std::optional<Candidate> projector = model.ok() ? find_projector(candidate) : std::nullopt) {
    // Until it is downloaded, only its size is known.
    const File& part = projector->parts.front();
    const Result<plan::Projector> read =
        projector->is_cached()
            ? plan::read_projector(part.local.string())
            : plan::Projector{snapshot_->cache().snapshot(snapshot_->commit(), part).string(),
                              projector->bytes()};
    if (read.ok()) model->projector = *read;
    if (!read.ok()) warn("going without the projector: {}", read.status().message());
  }
  if (!model.ok() || !model->is_draft_head) return model;
  if (snapshot_) snapshot_->discard_header(candidate);
  return Status::error(Code::kUnsupported, "{} is a draft head, not a model", candidate.name());
}

// Several files may have the tag, as long as only one of them is a model.
Status HubModel::choose_by_tag(const std::vector<Candidate>& candidates) {
  std::vector<Candidate> models;
  Status rejection;
  for (Candidate candidate : candidates) {
    if (candidates.size() <= kMaxTiedHeaders && candidate.is_complete()) {
      const Result<plan::Model> model = inspect(candidate);
      rejection = model.status();
      if (rejection.code() == Code::kUnsupported) continue;
      if (!model.ok()) return rejection;
      model_ = *model;
    }
    models.push_back(file_ = candidate);
  }
  if (models.size() <= 1) return models.empty() ? rejection : Status{};
  return Status::error("'{}' matches several files, so use one's name as the tag: {}", address_.tag,
                       names_of(models));
}

// Takes the first model that fits or, if none does, the smallest. A header tells how much smaller a file must
// be, so most of those that are too large are passed over without fetching theirs.
Status HubModel::choose_by_memory(const std::vector<Candidate>& candidates) {
  const uint64_t smallest = std::ranges::min(candidates, {}, &Candidate::bytes).bytes();
  uint64_t max_bytes = UINT64_MAX;
  std::string too_large;
  Status rejection;
  std::optional<Candidate> chosen;
  for (Candidate candidate : candidates) {
    if (!candidate.is_complete() || candidate.bytes() > std::max(max_bytes, smallest)) continue;
    const Result<plan::Model> model = inspect(candidate);
    if (model.status().code() == Code::kUnsupported) {
      if (rejection.ok()) rejection = model.status();
      continue;
    }
    if (!model.ok()) return model.status();
    if (chosen && snapshot_) snapshot_->discard_header(*chosen);
    chosen = candidate;
    model_ = *model;
    const Result<plan::Plan> plan = planner_->plan(*model);  // the caller reports a wrong option
    const uint64_t shortfall =
        plan.ok() && !plan->fits ? plan->memory.total() - plan->machine.budget_bytes : 0;
    is_too_large_ = shortfall != 0;
    if (!is_too_large_) break;
    if (too_large.empty())
      too_large = fmt::format("; {} needs {} more", candidate.name(), plan::size_text(shortfall));
    max_bytes = candidate.bytes() - std::min(candidate.bytes(), shortfall);
  }
  if (!chosen) return rejection;
  file_ = *chosen;
  if (candidates.size() > 1 && !is_too_large_) {
    warn(
        "chose {}: of {} {}files, it has the best format for Hexatile that fits in memory{}. Add :TAG for "
        "another",
        file_.name(), candidates.size(), snapshot_ ? "" : "cached ", too_large);
  }
  return {};
}

Status HubModel::download_projector() {
  const std::optional<Candidate> file = model_.projector ? find_projector(file_) : std::nullopt;
  if (!file || file->is_cached()) return {};
  const Result<std::filesystem::path> path = snapshot_->download(*file, purpose_ == Purpose::kPull);
  const Result<plan::Projector> projector = path.ok() ? plan::read_projector(path->string()) : path.status();
  if (projector.ok()) model_.projector = *projector;
  return projector.ok() ? Status{}
                        : Status::error("{}; --no-mmproj goes without it", projector.status().message());
}

// The projector comes first, because a cached model is used without asking the hub what else there is.
Status HubModel::download() {
  if (const Status status = download_projector(); !status.ok()) return with_context(status);
  for (int changes = 0; !file_.is_cached(); ++changes) {
    // A copy that the download would not find is used if its checksum is right.
    const auto copy = std::ranges::find(cached_, file_.name(), &Candidate::name);
    const bool is_elsewhere =
        copy != cached_.end() && !snapshot_->cache().links_to_blob(copy->parts.front().local);
    if (is_elsewhere && file_.parts.front().has_sha256()) {
      const Result<bool> same = is_copy_of(*copy, file_);
      if (!same.ok()) return with_context(same.status());
      if (*same) {
        file_ = *copy;
        break;
      }
    }
    const Result<std::filesystem::path> path =
        snapshot_->download(file_, purpose_ == Purpose::kPull || copy != cached_.end());
    Status status = path.status();
    if (path.ok()) file_.parts.front().local = *path;
    if (status.code() == Code::kChanged && changes < kMaxChanges) {
      warn("{}; starting again", status.message());
      status = choose();
    }
    if (!status.ok()) return with_context(status);
  }
  model_.path = file_.parts.front().local.string();
  if (is_default_ && snapshot_) snapshot_->cache().set_default_file(file_.name());
  return {};
}

}  // namespace hexatile::tool::hub

#include "tool/hub/choice.h"

#include <array>
#include <cctype>
#include <functional>
#include <map>
#include <regex>

#include "base/sizes.h"
#include "tool/text.h"

namespace hexatile::tool::hub {
namespace {

struct Format {
  std::string_view pattern;
  double bits;  // for each weight, roughly
};

// In order of preference. 4 bits are the fastest with little loss, and Q4_0 has the fastest kernels. Below
// 3 bits the loss is large. The empty pattern is for a name without a format.
constexpr auto kFormats = std::to_array<Format>({
    {"q4_0", 4.6}, {"q4_k_m", 4.9}, {"q4_k_xl", 5}, {"q4_k_l", 5},   {"iq4_nl", 4.6}, {"q4_k*", 4.7},
    {"iq4*", 4.3}, {"mxfp4*", 4.4}, {"q4_1", 5},    {"q4", 4.8},     {"q5_k_m", 5.7}, {"q5*", 5.6},
    {"q6*", 6.6},  {"q8*", 8.5},    {"q3_k_xl", 4}, {"q3_k_l", 4.3}, {"q3_k_m", 4},   {"q3*", 3.6},
    {"iq3*", 3.4}, {"", 8},         {"f16", 16},    {"bf16", 16},    {"q2*", 3},      {"iq2*", 2.5},
    {"tq*", 2.2},  {"iq1*", 1.9},   {"f32", 32},    {"*", 4.6},
});

// Letters and digits alone, in lower case, so that "Q4-K-M" and "q4km" both mean Q4_K_M.
std::string squeezed(std::string_view text) {
  std::string plain = lower_case(text);
  std::erase_if(plain, [](unsigned char letter) { return std::isalnum(letter) == 0; });
  return plain == "fp16" || plain == "fp32" ? "f" + plain.substr(2) : plain;
}

// A file's name, taken apart.
struct Name {
  std::string stem;  // in lower case, without .gguf and without the "-00002-of-00003" of a part
  uint32_t part = 1;
  uint32_t part_count = 1;
  std::string variant;  // "ud-" or "i1-" before the format, or empty
  std::string format;   // such as "q4_k_m", or empty

  explicit Name(std::string_view path) : stem(lower_case(path)) {
    static const std::regex part_pattern(R"((.*)-(\d{5})-of-(\d{5})\.gguf)");
    static const std::regex format_pattern(
        R"((?:^|[^a-z0-9])(ud[-_]|i1[-_])?((?:[it]?q\d|[mn][xv]fp4)(?:_(?:[0148kp]|x*s|m|x?l|nl|moe))*|b?fp?(?:16|32))(?![a-z0-9]))");
    if (std::smatch found; std::regex_match(stem, found, part_pattern)) {
      part = *parse_count(found.str(2));
      part_count = *parse_count(found.str(3));
      stem = found.str(1);
    } else if (stem.ends_with(".gguf")) {
      stem.resize(stem.size() - 5);
    }
    for (std::sregex_iterator found(stem.begin(), stem.end(), format_pattern), end; found != end; ++found) {
      // In "m-bf16-q4_0" and "m-q4_0-f16" alike, the quantised format describes the weights.
      if (!format.empty() && format.find('_') != std::string::npos &&
          found->str(2).find('_') == std::string::npos)
        continue;
      variant = found->str(1);
      format = found->str(2).starts_with("fp") ? squeezed(found->str(2)) : found->str(2);
    }
  }

  std::string base() const { return stem.substr(stem.rfind('/') + 1); }
  size_t rank() const {
    return std::ranges::find_if(kFormats,
                                [&](const Format& each) { return glob_matches(each.pattern, format); }) -
           kFormats.begin();
  }
  // llama.cpp no longer loads the repacked formats Q4_0_4_4, Q4_0_4_8 and Q4_0_8_8.
  bool is_obsolete() const { return format.starts_with("q4_0_"); }

  bool has_word(const std::string& word) const {
    const std::string padded = "/" + stem + "/";
    const auto is_edge = [&](size_t at) { return std::isalnum(static_cast<unsigned char>(padded[at])) == 0; };
    for (size_t at = padded.find(word, 1); at != std::string::npos; at = padded.find(word, at + 1)) {
      if (is_edge(at - 1) && is_edge(at + word.size())) return true;
    }
    return false;
  }
};

struct Entry {
  const Candidate* candidate;
  Name name;
  double parameters;  // estimated from the size and the format
};

// Main models also have "MTP" or "imatrix" in their names. So a draft head must also be much smaller than
// another file, and an importance matrix must lack a weight format or be tiny.
bool is_auxiliary(const Entry& entry, const std::vector<Entry>& all) {
  const auto is_smaller_than = [&](double same_format, double other_format) {
    return std::ranges::any_of(all, [&](const Entry& other) {
      const double share = other.name.format == entry.name.format ? same_format : other_format;
      return !other.candidate->is_projector() && entry.parameters < share * other.parameters;
    });
  };
  const auto has_word = [&](const char* word) { return entry.name.has_word(word); };
  if (entry.candidate->is_projector()) return true;
  if (icontains(entry.name.base(), "imatrix") && (entry.name.format.empty() || is_smaller_than(0.1, 0.1)))
    return true;
  return std::ranges::any_of(std::array{"mtp", "draft", "eagle", "eagle3", "dflash", "nextn", "assistant"},
                             has_word) &&
         is_smaller_than(0.8, 0.5);
}

std::vector<Candidate> candidates_where(const std::vector<Entry>& entries,
                                        const std::function<bool(const Name&)>& wanted) {
  std::vector<Candidate> found;
  for (const Entry& entry : entries) {
    if (wanted(entry.name)) found.push_back(*entry.candidate);
  }
  return found;
}

// Files much smaller than the largest are other models, or draft heads, and come after all of its formats.
void sort_by_preference(std::vector<Entry>& models) {
  const double largest = std::ranges::max(models, {}, &Entry::parameters).parameters;
  std::ranges::sort(models, {}, [&](const Entry& entry) {
    return std::tuple(!entry.candidate->is_complete(), entry.name.is_obsolete(),
                      entry.parameters < largest / 5, entry.name.rank(), !entry.name.variant.empty(),
                      -entry.parameters, entry.name.stem);
  });
}

}  // namespace

bool Candidate::is_gguf() const { return lower_case(name()).ends_with(".gguf"); }

bool Candidate::is_projector() const { return is_gguf() && icontains(name(), "mmproj"); }

uint64_t Candidate::bytes() const {
  uint64_t sum = 0;
  for (const File& part : parts) sum = saturating_add(sum, part.bytes);
  return sum;
}

std::vector<Candidate> group_parts(std::vector<File> files) {
  std::ranges::sort(files, {}, &File::name);
  std::vector<Candidate> candidates;
  for (File& file : files) {
    const Name name(file.name);
    const bool continues = name.part_count > 1 && !candidates.empty() &&
                           candidates.back().part_count == name.part_count &&
                           Name(candidates.back().name()).stem == name.stem;
    if (!continues) candidates.push_back({{}, name.part_count});
    candidates.back().parts.push_back(std::move(file));
  }
  return candidates;
}

std::vector<Candidate> newest_versions(const std::vector<Candidate>& versions) {
  std::vector<Candidate> files;
  for (const Candidate& each : versions) {
    if (std::ranges::count(files, each.name(), &Candidate::name) == 0) files.push_back(each);
  }
  return files;
}

Result<Matches> match(const std::vector<Candidate>& all, const Address& address) {
  const std::string wanted_file = address.tag.empty() || address.path.empty()
                                      ? address.path + address.tag
                                      : address.path + "/" + address.tag;
  for (const bool any_case : {false, true}) {
    for (const Candidate& candidate : all) {
      for (const File& part : candidate.parts) {
        if (any_case ? lower_case(part.name) == lower_case(wanted_file) : part.name == wanted_file)
          return Matches{{candidate}, true, true};
      }
    }
  }

  std::vector<Entry> entries;
  for (const Candidate& candidate : all) {
    if (!candidate.is_gguf()) continue;
    const Name name(candidate.name());
    entries.push_back({&candidate, name, 8.0 * candidate.bytes() / kFormats[name.rank()].bits});
  }
  std::vector<Entry> models;
  std::ranges::copy_if(entries, std::back_inserter(models),
                       [&](const Entry& entry) { return !is_auxiliary(entry, entries); });
  if (models.empty())
    return Status::error("it has no GGUF model; a repository whose name ends in -GGUF usually has one");
  const std::string choices = names_of(candidates_where(models, [](const Name&) { return true; }));
  sort_by_preference(models);

  const std::string folder = address.path.empty() ? "" : lower_case(address.path) + "/";
  const std::string tag = lower_case(address.tag);
  const std::string plain = squeezed(tag);
  // The first test that any model passes decides, so Q4_K_M means m-Q4_K_M rather than m-UD-Q4_K_M.
  const std::array<std::function<bool(const Name&)>, 4> tests = {
      [&](const Name& name) {
        return tag.empty() || Name(tag).stem == name.stem || Name(tag).stem == name.base();
      },
      [&](const Name& name) { return !plain.empty() && plain == squeezed(name.variant + name.format); },
      [&](const Name& name) { return !plain.empty() && plain == squeezed(name.format); },
      [&](const Name& name) { return !name.is_obsolete() && name.has_word(Name(tag).stem); }};
  for (size_t index = 0; index < tests.size(); ++index) {
    const auto found = candidates_where(
        models, [&](const Name& name) { return name.stem.starts_with(folder) && tests[index](name); });
    if (!found.empty()) return Matches{found, !tag.empty() && index < 2};
  }
  return Status::error("no file matches '{}': it has {}", printable(wanted_file), choices);
}

const Candidate* projector_for(const Candidate& model, const std::vector<Candidate>& all) {
  const Name own(model.name());
  const auto distance = [&](const Candidate& candidate) {
    constexpr std::array<std::string_view, 4> kPreferred = {"f16", "bf16", "q8_0", "f32"};
    const Name name(candidate.name());
    const std::string base = name.base();
    const auto is_foreign = [&](std::string_view word) {
      return word != "mmproj" && word != "model" && !icontains(name.format, word) &&
             !own.has_word(std::string(word));
    };
    return std::tuple(!candidate.is_projector() || !candidate.is_complete(),
                      !own.stem.starts_with(name.stem.substr(0, name.stem.size() - base.size())),
                      std::ranges::count_if(split(base, "-_."), is_foreign),
                      std::ranges::find(kPreferred, name.format) - kPreferred.begin());
  };
  const auto best = std::ranges::min_element(all, {}, distance);
  return best != all.end() && !std::get<0>(distance(*best)) && !model.is_projector() ? &*best : nullptr;
}

std::string names_of(const std::vector<Candidate>& candidates) {
  constexpr size_t kMaxBytes = 1600;
  std::string text;
  for (const Candidate& candidate : candidates) {
    if (text.size() > kMaxBytes) return text + ", ...";
    text += (text.empty() ? "" : ", ") + candidate.name();
  }
  return text;
}

}  // namespace hexatile::tool::hub

#include "tool/detect/catalog.h"

#include "os/file.h"
#include "tool/json.h"
#include "tool/text.h"

namespace hexatile::tool::detect {
namespace {

using nlohmann::json;

constexpr uint32_t kLimitMib = 4;

constexpr std::string_view kBuiltIn =
#include "runtime_catalog.inc"
    ;

// JSON null if the member is absent.
const json& member(const json& object, const char* name) {
  static const json absent;
  return object.is_object() && object.contains(name) ? object[name] : absent;
}

Result<uint64_t> size_in(const json& value) {
  if (value.is_null()) return 0;
  constexpr double kMaxSize = 1e15;
  const json number = value.is_string() ? json::parse(value.get<std::string>(), nullptr, false) : value;
  const double size = number.is_number() ? number.get<double>() : -1;
  if (size >= 0 && size < kMaxSize && size == std::floor(size)) return static_cast<uint64_t>(size);
  return Status::error("\"size_bytes\" is not a whole number of bytes");
}

Result<Runtime> runtime_from(const json& entry) {
  Runtime runtime;
  for (const auto& [name, text] : {std::pair{"platform", &runtime.platform},
                                   {"arch", &runtime.arch},
                                   {"backend", &runtime.backend},
                                   {"backend_version", &runtime.backend_version},
                                   {"version", &runtime.version},
                                   {"download_url", &runtime.download_url},
                                   {"sha256", &runtime.sha256},
                                   {"format", &runtime.format},
                                   {"source_name", &runtime.source}}) {
    const json& value = member(entry, name);
    if (!value.is_null() && !value.is_string()) return Status::error("\"{}\" is not a string", name);
    if (value.is_string()) *text = trimmed(value.get_ref<const std::string&>());
  }
  for (const auto& [name, text] :
       {std::pair{"platform", &runtime.platform}, {"arch", &runtime.arch}, {"backend", &runtime.backend}}) {
    if (text->empty()) return Status::error("\"{}\" is missing", name);
    *text = lower_case(*text);
  }
  if (runtime.arch == "aarch64") runtime.arch = "arm64";
  if (runtime.arch == "x86_64" || runtime.arch == "amd64") runtime.arch = "x64";
  runtime.sha256 = lower_case(runtime.sha256);
  if (!runtime.sha256.empty() &&
      (runtime.sha256.size() != 64 ||
       runtime.sha256.find_first_not_of("0123456789abcdef") != std::string::npos)) {
    return Status::error("\"sha256\" is not 64 hexadecimal digits");
  }
  const Result<uint64_t> size = size_in(member(entry, "size_bytes"));
  if (!size.ok()) return size.status();
  runtime.size_bytes = *size;
  return runtime;
}

Result<Catalog> parse_catalog(std::string_view text) {
  const Result<json> parsed = parse_json(text);
  if (!parsed.ok()) return parsed.status();
  const json& document = *parsed;
  const json& sources = member(document, "sources");
  if (!sources.is_array()) return Status::error("it has no list of \"sources\"");
  if (const json& version = member(document, "version");
      !version.is_null() && version != "1" && version != 1) {
    return Status::error("its \"version\" is {:.40}, and only \"1\" is known", version.dump());
  }
  Catalog catalog;
  for (size_t index = 0; index < sources.size(); ++index) {
    const json& name = member(sources[index], "name");
    const json& runtimes = member(sources[index], "runtimes");
    if (!name.is_string()) return Status::error("source {} has no \"name\"", index + 1);
    if (!runtimes.is_object()) return Status::error("source {} has no object of \"runtimes\"", index + 1);
    for (const auto& [id, entry] : runtimes.items()) {
      Result<Runtime> runtime = runtime_from(entry);
      if (!runtime.ok())
        return Status::error("in the runtime \"{:.80}\", {}", id, runtime.status().message());
      runtime->id = id;
      if (runtime->source.empty()) runtime->source = trimmed(name.get_ref<const std::string&>());
      catalog.push_back(std::move(*runtime));
    }
  }
  return catalog;
}

}  // namespace

Catalog built_in_catalog() { return *parse_catalog(kBuiltIn); }

Result<Catalog> read_catalog(const std::filesystem::path& path) {
  const Result<std::string> text = os::read_text(path, kLimitMib);
  if (!text.ok()) return text.status();
  Result<Catalog> catalog = parse_catalog(*text);
  if (catalog.ok()) return catalog;
  return Status::error("{} is not a runtime catalog: {}", path.string(),
                       printable(catalog.status().message()));
}

}  // namespace hexatile::tool::detect

#include "tool/json.h"

#include <set>

#include "tool/text.h"

namespace hexatile::tool {
namespace {

using nlohmann::json;

constexpr size_t kMaxDepth = 16;
constexpr std::string_view kReplyMarker = "\nhexatile-reply: ";

// Rejects deep nesting and duplicate keys, which the parser itself accepts.
struct Checker final : json::json_sax_t {
  std::string error;
  std::vector<std::set<std::string>> open;

  bool fail(std::string why) {
    error = std::move(why);
    return false;
  }
  bool start_object(size_t) override {
    open.emplace_back();
    return open.size() <= kMaxDepth || fail(fmt::format("it is nested more than {} deep", kMaxDepth));
  }
  bool end_object() override {
    open.pop_back();
    return true;
  }
  bool key(std::string& name) override {
    return open.back().insert(name).second || fail(fmt::format("the key \"{:.80}\" appears twice", name));
  }
  bool parse_error(size_t, const std::string&, const json::exception& cause) override {
    return fail(fmt::format("{:.200}", split_once(cause.what(), ']').second));
  }
  bool start_array(size_t size) override { return start_object(size); }
  bool end_array() override { return end_object(); }
  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(int64_t) override { return true; }
  bool number_unsigned(uint64_t) override { return true; }
  bool number_float(double, const std::string&) override { return true; }
  bool string(std::string&) override { return true; }
  bool binary(json::binary_t&) override { return true; }
};

}  // namespace

std::string json_text(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace) + '\n';
}

bool is_utf8(const std::string& text) try {
  return !Json(text).dump().empty();
} catch (const Json::type_error&) {
  return false;
}

Result<json> parse_json(std::string_view text) {
  if (trimmed(text).empty()) return Status::error("it is empty");
  // The parser would stop at a NUL and ignore the rest.
  if (text.find('\0') != std::string_view::npos) return Status::error("it is not text: it holds a NUL byte");
  constexpr bool kAllowComments = true;
  if (Checker checker; !json::sax_parse(text, &checker, json::input_format_t::json, true, kAllowComments))
    return Status::error("{}", checker.error);
  return json::parse(text, nullptr, true, kAllowComments);
}

void print_reply(const Json& reply) { fmt::print("{}{}", kReplyMarker, json_text(reply, -1)); }

Result<Json> call(const os::ChildJob& job, const os::Arguments& arguments,
                  std::chrono::milliseconds timeout) {
  const Result<os::ChildResult> child = job.run(arguments, timeout);
  if (!child.ok()) return child.status();
  // Drivers and libraries print to the same pipe.
  if (const size_t marker = child->output.rfind(kReplyMarker); marker != std::string::npos) {
    const std::string rest = child->output.substr(marker + kReplyMarker.size());
    if (Json reply = Json::parse(rest.substr(0, rest.find('\n')), nullptr, false); !reply.is_discarded())
      return reply;
  }
  return Status::error(Status::Code::kCrashed, "the process crashed with code {}", child->exit_code);
}

}  // namespace hexatile::tool

#include "tool/hub/http.h"

#include <curl/curl.h>

#include <array>
#include <chrono>
#include <cmath>
#include <map>
#include <thread>

#include "base/log.h"
#include "os/file.h"
#include "os/library.h"
#include "tool/hub/address.h"
#include "tool/hub/cache.h"
#include "tool/text.h"

namespace hexatile::tool::hub {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kMaxRedirects = 10;
constexpr uint32_t kDefaultRetries = 7;      // 40 s in all
constexpr uint32_t kUnreachableRetries = 2;  // if no server has answered yet
constexpr double kMaxBackoffS = 8;
constexpr long kMaxRetryAfterS = 900;

bool has_connected = false;

// Linux and Android have libcurl, and the Windows archive brings its own. Termux keeps it under PREFIX.
Result<void*> load_libcurl() {
#ifdef _WIN32
  Result<void*> library = os::load_library(os::module_folder() / "libcurl.dll");
#else
  Result<void*> library = os::load_first_library(
      {"libcurl.so.4", "libcurl-gnutls.so.4", "libcurl.so", os::get_env("PREFIX") + "/lib/libcurl.so"});
#endif
  return library.ok()
             ? library
             : Status::error("downloading needs libcurl, so install curl: {}", library.status().message());
}

#define CURL_FUNCTION(name) HEXATILE_FIND_FUNCTION(*libcurl(), curl_##name)
const Result<void*>& libcurl() {
  static const Result<void*> library = load_libcurl();
  return library;
}

// As huggingface_hub finds it.
std::string token() {
  std::string text = first_env({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (text.empty() && !is_env_true("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
    if (const Result<std::string> saved = os::read_text(token_file(), 1); saved.ok()) text = *saved;
  }
  std::erase_if(text, [](unsigned char letter) { return letter <= ' ' || letter == '"' || letter == '\''; });
  return text;
}

std::string origin_of(const std::string& url) {
  return lower_case(url.substr(0, url.find('/', url.find("//") + 2)));
}

uint64_t number_after(std::string_view text, std::string_view marker) {
  const size_t at = text.find(marker);
  return at == std::string::npos
             ? 0
             : std::strtoull(std::string(text.substr(at + marker.size())).c_str(), nullptr, 10);
}

// The state of one request, for libcurl's callbacks. They are noexcept because they return into C.
struct Transfer {
  uint64_t first;
  double timeout_s;
  const BodySink& sink;
  long status = 0;
  std::map<std::string, std::string> headers{};
  uint64_t received = 0;
  bool stopped = false;
  Clock::time_point last_data = Clock::now();

  bool succeeded() const { return status == 200 || status == 206; }
  uint64_t start() { return status == 206 ? number_after(headers["content-range"], "bytes ") : 0; }

  // NOLINTBEGIN(bugprone-exception-escape): only a failed allocation throws
  static size_t on_header(char* data, size_t /*size*/, size_t count, Transfer* self) noexcept {
    const std::string_view line(data, count);
    if (line.starts_with("HTTP/")) {
      self->status = static_cast<long>(number_after(line, " "));
      self->headers.clear();
    } else if (const auto [name, value] = split_once(line, ':'); !value.empty()) {
      std::string& all = self->headers[lower_case(name)];
      all.append(all.empty() ? "" : ", ").append(value);
    }
    return count;
  }

  static size_t on_body(char* data, size_t /*size*/, size_t count, Transfer* self) noexcept {
    self->last_data = Clock::now();
    const uint64_t position = self->start() + std::exchange(self->received, self->received + count);
    // An error page or a redirect's body is read only so that the connection can be used again.
    if (!self->succeeded()) return self->received < (1 << 20) ? count : 0;
    if (self->start() > self->first) return 0;
    const size_t skipped = std::min<uint64_t>(count, self->first - std::min(self->first, position));
    self->stopped = skipped < count && !self->sink({data + skipped, count - skipped});
    return self->stopped ? 0 : count;
  }
  // NOLINTEND(bugprone-exception-escape)

  static int on_tick(Transfer* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) noexcept {
    return std::chrono::duration<double>(Clock::now() - self->last_data).count() > self->timeout_s ? 1 : 0;
  }
};

// Returns libcurl's result, and sets `redirect` to the URL of a redirect.
CURLcode perform(const std::string& url, const std::string& range, Transfer& transfer, std::string& redirect,
                 std::string& error) {
  static CURL* const handle = CURL_FUNCTION(easy_init)();  // it keeps connections open between requests
  const auto set = [](CURLoption option, auto value) { CURL_FUNCTION(easy_setopt)(handle, option, value); };
  const bool sends_token = has_token() && origin_of(url) == origin_of(endpoint());
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      sends_token ? CURL_FUNCTION(slist_append)(nullptr, ("Authorization: Bearer " + token()).c_str())
                  : nullptr,
      CURL_FUNCTION(slist_free_all));
  std::array<char, CURL_ERROR_SIZE> message{};
  CURL_FUNCTION(easy_reset)(handle);
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_HTTPHEADER, headers.get());
  set(CURLOPT_USERAGENT, "hexatile/" HEXATILE_VERSION);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_ERRORBUFFER, message.data());
  if (!range.empty()) set(CURLOPT_RANGE, range.c_str());
  // The curl program and Python's clients read these variables, but libcurl does not.
  if (const std::string bundle = first_env({"CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"});
      !bundle.empty())
    set(CURLOPT_CAINFO, bundle.c_str());
  set(CURLOPT_HEADERFUNCTION, Transfer::on_header);
  set(CURLOPT_WRITEFUNCTION, Transfer::on_body);
  set(CURLOPT_XFERINFOFUNCTION, Transfer::on_tick);
  set(CURLOPT_NOPROGRESS, 0L);
  for (const CURLoption option : {CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_XFERINFODATA})
    set(option, &transfer);
  const CURLcode result = CURL_FUNCTION(easy_perform)(handle);
  const char* location = nullptr;
  CURL_FUNCTION(easy_getinfo)(handle, CURLINFO_REDIRECT_URL, &location);
  redirect = location != nullptr ? location : "";
  error = message[0] != 0 ? message.data() : CURL_FUNCTION(easy_strerror)(result);
  set(CURLOPT_ERRORBUFFER, nullptr);
  return result;
}

// The hub's `RateLimit: "api";r=0;t=55` says that no requests remain for 55 seconds. Retry-After holds
// seconds or a date.
long retry_after(std::map<std::string, std::string>& headers) {
  std::string limit = headers["ratelimit"];
  std::erase(limit, ' ');
  if (icontains(limit, ";r=0;")) return static_cast<long>(number_after(limit, ";t=")) + 1;
  const std::string& value = headers["retry-after"];
  if (const auto seconds = parse_count(value); seconds || value.empty()) return seconds.value_or(0);
  return std::max<long>(CURL_FUNCTION(getdate)(value.c_str(), nullptr) - std::time(nullptr) + 1, 0);
}

std::string next_page(const std::string& links, const std::string& url) {
  for (const std::string_view link : split(links, "<")) {
    const auto [target, parameters] = split_once(link, '>');
    if (icontains(parameters, "rel=\"next\"") || icontains(parameters, "rel=next"))
      return (target.starts_with('/') ? origin_of(url) : "") + std::string(target);
  }
  return {};
}

}  // namespace

bool has_token() { return !token().empty(); }

double stall_timeout_s() {
  const double seconds = std::strtod(os::get_env("HF_HUB_DOWNLOAD_TIMEOUT").c_str(), nullptr);
  return seconds > 0 ? seconds : 30;
}

Response http_get(std::string url, uint64_t first, uint64_t end, double timeout_s, const BodySink& sink) {
  if (!libcurl().ok()) return {.error = libcurl().status().message()};
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    if (!origin_of(url).starts_with("https://") && !origin_of(url).starts_with("http://"))
      return {.error = "the server names a URL that is not HTTP"};
    Transfer transfer{first, timeout_s, sink};
    std::string redirect;
    std::string error;
    const CURLcode result =
        perform(url, end == 0 ? "" : fmt::format("{}-{}", first, end - 1), transfer, redirect, error);
    const long status = transfer.status;
    has_connected |= status != 0;
    if (status / 100 == 3 && !redirect.empty()) {
      url = redirect;
      continue;
    }
    auto& headers = transfer.headers;
    Response response{.status = status,
                      .total_bytes = status == 206 ? number_after(headers["content-range"], "/")
                                                   : number_after(headers["content-length"], ""),
                      .next_page = next_page(headers["link"], url),
                      .error_code = headers["x-error-code"],
                      .retry_after_s = transfer.succeeded() ? 0 : retry_after(headers)};
    if (status >= 300) {
      const std::string reason = printable(headers["x-error-message"]);
      response.error = fmt::format("HTTP {}{}{:.200}", status, reason.empty() ? "" : ": ", reason);
      response.is_transient =
          status == 408 || status == 425 || status == 429 || (status >= 500 && status != 501);
    } else if (result != CURLE_OK && !transfer.stopped) {
      response.error =
          result == CURLE_ABORTED_BY_CALLBACK ? fmt::format("no data came for {:g} s", timeout_s) : error;
      response.is_transient = result != CURLE_PEER_FAILED_VERIFICATION &&
                              result != CURLE_SSL_CACERT_BADFILE && result != CURLE_URL_MALFORMAT &&
                              result != CURLE_UNSUPPORTED_PROTOCOL;
      response.is_unreachable = result == CURLE_COULDNT_RESOLVE_HOST || result == CURLE_COULDNT_CONNECT;
    }
    return response;
  }
  return {.error = "the server redirects too many times"};
}

bool Backoff::retry(const Response& response, bool made_progress) {
  if (!response.is_transient) return false;
  if (made_progress) {
    failures_ = 0;
    return true;
  }
  uint32_t retries = parse_count(trimmed(os::get_env("HEXATILE_RETRIES"))).value_or(kDefaultRetries);
  if (response.is_unreachable && !has_connected) retries = std::min(retries, kUnreachableRetries);
  if (failures_ >= retries) return false;
  if (response.retry_after_s > kMaxRetryAfterS) {
    warn("the hub asks for a wait of {} minutes; run the command again then", response.retry_after_s / 60);
    return false;
  }
  const double seconds =
      std::max<double>(response.retry_after_s, std::min(std::ldexp(0.5, failures_++), kMaxBackoffS));
  if (seconds >= 2) warn("{}; trying again in {:g} s", response.error, seconds);
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
  return true;
}

}  // namespace hexatile::tool::hub

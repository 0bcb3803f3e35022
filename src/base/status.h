#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

// Errors on the host. The device program has no heap and uses wire::Outcome.
namespace hexatile {

class [[nodiscard]] Status {
 public:
  // The kinds of failure that some caller tells apart. Never match on the message.
  enum class Code : uint8_t {
    kOk,
    kFailed,       // any other failure
    kNotFound,     // a file, library or device does not exist
    kUnsupported,  // the other side does not implement the request
    kBusy,         // another program or session holds the resource
    kTimedOut,     // there was no answer in time
    kCrashed,      // a child process ended without answering
    kChanged,      // the data changed during the operation, which can start again
    kFatal,        // must be reported as it is: no retry and no fall-back
  };

  Status() = default;

  template <class... Args>
  static Status error(Code code, fmt::format_string<Args...> format, Args&&... args) {
    Status status;
    status.code_ = code;
    status.message_ = fmt::format(format, std::forward<Args>(args)...);
    return status;
  }

  template <class... Args>
  static Status error(fmt::format_string<Args...> format, Args&&... args) {
    return error(Code::kFailed, format, std::forward<Args>(args)...);
  }

  bool ok() const { return code_ == Code::kOk; }
  Code code() const { return code_; }
  // One line that names the cause.
  const std::string& message() const { return message_; }

 private:
  Code code_ = Code::kOk;
  std::string message_;
};

template <class T>
class [[nodiscard]] Result {
 public:
  template <class U>
    requires std::is_convertible_v<U, T>
  Result(U&& value) : value_(std::forward<U>(value)) {}
  Result(Status error) : status_(std::move(error)) {}

  bool ok() const { return value_.has_value(); }
  const Status& status() const { return status_; }
  T& operator*() { return *value_; }
  const T& operator*() const { return *value_; }
  T* operator->() { return &*value_; }
  const T* operator->() const { return &*value_; }

 private:
  std::optional<T> value_;
  Status status_;
};

}  // namespace hexatile

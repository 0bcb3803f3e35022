#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>
#include <utility>

// Errors on the host. The device program has no heap and uses wire::Outcome.
namespace hexatile {

class [[nodiscard]] Status {
 public:
  Status() = default;

  template <class... Args>
  static Status error(fmt::format_string<Args...> format, Args&&... args) {
    Status status;
    status.message_ = fmt::format(format, std::forward<Args>(args)...);
    return status;
  }

  bool ok() const { return message_.empty(); }
  // One line that names the cause.
  const std::string& message() const { return message_; }

 private:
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

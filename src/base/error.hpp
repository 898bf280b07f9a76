#pragma once

#include <concepts>
#include <exception>
#include <string>
#include <type_traits>
#include <utility>

#include "base/text.hpp"

namespace dg {

// Every failure is one of the five kinds below, with its text streamed in: `throw InputError() << ...`.
class Error : public std::exception {
 public:
  const char* what() const noexcept override { return message_.c_str(); }
  void append(const std::string& text) { message_ += text; }
  // Says where the failure happened, in a handler that then rethrows.
  void prepend(const std::string& place) { message_ = place + ": " + message_; }

 private:
  std::string message_;
};

class ModelError : public Error {};     // the model is invalid or unsupported
class InputError : public Error {};     // a file, option or input tensor is wrong
class RunError : public Error {};       // a check failed on the data of one run; the program stays usable
class DeviceError : public Error {};    // a GPU, its driver or its compiler is missing or failed
class InternalError : public Error {};  // dynagraph broke one of its own invariants

template <class E, class T>
  requires std::derived_from<std::remove_cvref_t<E>, Error>
E&& operator<<(E&& error, const T& part) {
  error.append(cat(part));
  return std::forward<E>(error);
}

}  // namespace dg

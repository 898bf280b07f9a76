#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace dg::driver {

// With U+FFFD in place of bytes that are not UTF-8, which a model's names need not be.
inline std::string as_utf8(const std::string& text) {
  using nlohmann::json;
  return json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace)).get<std::string>();
}

}  // namespace dg::driver

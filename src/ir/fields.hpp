#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "base/tensor.hpp"
#include "ir/dim.hpp"

namespace dg {

// An enumeration with one byte of storage, and the names of its values in order.
struct EnumField {
  uint8_t* value;
  std::span<const std::string_view> names;
};

struct Field {
  std::string_view name;
  std::variant<bool*, int64_t*, double*, std::string*, DType*, Extents*, Dim*, std::vector<Dim>*, Tensor*,
               EnumField>
      value;
};

// An operator's attributes. This one list drives printing, parsing, comparing and substituting sizes.
using Fields = std::vector<Field>;

template <class Enum>
  requires std::is_same_v<std::underlying_type_t<Enum>, uint8_t>
EnumField named(Enum& value, std::span<const std::string_view> names) {
  return {reinterpret_cast<uint8_t*>(&value), names};
}

bool same_value(const Field& a, const Field& b);
size_t hash_value(const Field& field);

}  // namespace dg

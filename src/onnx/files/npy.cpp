#include "onnx/files/npy.hpp"

#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "base/error.hpp"
#include "onnx/files/elements.hpp"

namespace dg::onnx {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

constexpr auto kTypeCodes = std::to_array<std::pair<std::string_view, DType>>({
    {"b1", DType::kBool},
    {"i1", DType::kI8},
    {"i2", DType::kI16},
    {"i4", DType::kI32},
    {"i8", DType::kI64},
    {"u1", DType::kU8},
    {"u2", DType::kU16},
    {"u4", DType::kU32},
    {"u8", DType::kU64},
    {"f2", DType::kF16},
    {"f4", DType::kF32},
    {"f8", DType::kF64},
});

std::string_view take(std::string_view& bytes, size_t count) {
  if (count > bytes.size()) throw InputError() << "it is cut off inside its header";
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

// Leaves the elements in `bytes`.
std::string_view take_header(std::string_view& bytes) {
  take(bytes, kMagic.size());
  const int version = static_cast<uint8_t>(take(bytes, 2)[0]);
  if (version < 1 || version > 3)
    throw InputError() << "version " << version << " of the .npy format is not supported";
  uint32_t length = 0;
  take(bytes, version == 1 ? 2 : 4).copy(reinterpret_cast<char*>(&length), sizeof(length));
  return take(bytes, length);
}

// The header is a Python dictionary. This gives what follows `key` and its colon.
std::string_view entry(std::string_view header, std::string_view key) {
  const size_t at = header.find_first_not_of(": ", header.find(':', header.find(key)));
  if (at == std::string_view::npos) throw InputError() << "its header has no '" << key << "'";
  return header.substr(at);
}

// What lies between the first character and `closing`.
std::string_view enclosed(std::string_view text, char closing) {
  return text.substr(1, text.find(closing, 1) - 1);
}

DType parse_dtype(std::string_view description) {
  for (const auto& [code, dtype] : kTypeCodes) {
    if (description.size() <= 3 && description.ends_with(code)) return dtype;
  }
  throw InputError() << "NumPy's type '" << description.substr(0, 40)
                     << "' is not supported; save an array of bools, integers or floats";
}

Extents parse_extents(std::string_view text) {
  const std::string list(enclosed(text, ')'));
  Extents extents;
  // Python 2 wrote an L after each number.
  for (const absl::string_view part : absl::StrSplit(list, absl::ByAnyChar(", L"), absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(part, &extents.emplace_back()))
      throw InputError() << "its header has no valid shape";
  }
  return extents;
}

void swap_byte_order(const Tensor& tensor) {
  const size_t width = size_of(tensor.dtype());
  for (int64_t i = 0; i < tensor.count(); ++i)
    std::reverse(tensor.data() + i * width, tensor.data() + (i + 1) * width);
}

// In `stored`, the first axis varies fastest.
Tensor from_fortran_order(const Tensor& stored) {
  Extents strides = strides_of({stored.extents().rbegin(), stored.extents().rend()});
  std::ranges::reverse(strides);
  Tensor tensor(stored.dtype(), stored.extents());
  const size_t width = size_of(tensor.dtype());
  Extents index(tensor.rank(), 0);
  for (int64_t i = 0; i < tensor.count(); ++i, next_index(index, tensor.extents())) {
    const int64_t offset = std::inner_product(index.begin(), index.end(), strides.begin(), int64_t{0});
    std::memcpy(tensor.data() + i * width, stored.data() + offset * width, width);
  }
  return tensor;
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(kMagic); }

Tensor parse_npy(std::string_view bytes) {
  const std::string_view header = take_header(bytes);
  const std::string_view quoted = entry(header, "descr");
  const std::string_view description = enclosed(quoted, quoted[0]);
  const DType dtype = parse_dtype(description);
  const Tensor tensor = copy_elements(dtype, parse_extents(entry(header, "shape")), bytes);
  if (description.starts_with('>')) swap_byte_order(tensor);
  return entry(header, "fortran_order").starts_with("True") ? from_fortran_order(tensor) : tensor;
}

std::string to_npy(const Tensor& tensor) {
  if (tensor.dtype() == DType::kBF16) return to_npy(tensor.converted(DType::kF32));
  const auto code =
      std::ranges::find(kTypeCodes, tensor.dtype(), &std::pair<std::string_view, DType>::second);
  std::string header = cat("{'descr': '", size_of(tensor.dtype()) == 1 ? '|' : '<', code->first,
                           "', 'fortran_order': False, 'shape': (", join(tensor.extents()),
                           tensor.rank() == 1 ? "," : "", "), }");
  // The elements start at a multiple of 64, after the magic, the version, the length and a final newline.
  header.append(63 - (kMagic.size() + 4 + header.size()) % 64, ' ').push_back('\n');
  std::string bytes = cat(kMagic, '\1', '\0', static_cast<char>(header.size()),
                          static_cast<char>(header.size() >> 8), header);
  return std::move(bytes.append(bytes_of(tensor)));
}

}  // namespace dg::onnx

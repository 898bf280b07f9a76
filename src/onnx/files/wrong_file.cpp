#include "onnx/files/wrong_file.hpp"

#include <absl/strings/ascii.h>

#include <array>
#include <cstdint>
#include <istream>

#include "base/text.hpp"

namespace dg::onnx {
namespace {

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view description;
};

constexpr std::string_view kCheckpoint =
    "it is a PyTorch checkpoint; export the model with torch.onnx.export";

constexpr auto kSignatures = std::to_array<Signature>({
    {0, "version https://git-lfs",
     "it is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`"},
    {0, "\x80\x02\x8a\x0a", kCheckpoint},
    {0, "PK\x03\x04", "it is a zip archive"},
    {0, "\x1f\x8b", "it is compressed with gzip; unpack it first"},
    {0, "\x93NUMPY", "it is a NumPy array"},
    {0, "\x89PNG", "it is a PNG image"},
    {0, "\xff\xd8\xff", "it is a JPEG image"},
    {0, "\x89HDF", "it is an HDF5 file, such as Keras saves; convert the model with tf2onnx"},
    {0, "GGUF", "it is a GGUF file"},
    // The zeros end a flatbuffer's first offset. In a model, the producer's name starts at byte 4.
    {2, std::string_view("\0\0TFL3", 6), "it is a TensorFlow Lite model; convert it with tf2onnx"},
    {2, std::string_view("\0\0ORTM", 6),
     "it is in onnxruntime's own .ort format; use the .onnx file that it was made from"},
    {7, std::string_view("\0{\"", 3), "it is a safetensors file, which holds weights but no graph"},
});

bool is_web_page(std::string_view start) {
  const std::string text =
      absl::AsciiStrToLower(absl::StripLeadingAsciiWhitespace({start.data(), start.size()}).substr(0, 16));
  return text.starts_with("<!doctype") || text.starts_with("<html");
}

std::optional<uint64_t> read_varint(std::string_view bytes, size_t& at) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && at < bytes.size(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes[at++]);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

}  // namespace

std::string read_start(std::istream& in) {
  std::string start(1 << 16, '\0');
  start.resize(in.read(start.data(), start.size()).gcount());
  return start;
}

std::optional<std::string> describe_foreign_file(std::string_view start) {
  if (start.empty()) return "it is empty";
  if (is_web_page(start)) return "it is an HTML page; download the file itself, not the page that shows it";
  if (start.starts_with("PK") && start.find("/data.pkl") != std::string_view::npos)
    return std::string(kCheckpoint);
  for (const auto& [offset, bytes, description] : kSignatures) {
    if (start.size() > offset && start.substr(offset).starts_with(bytes)) return std::string(description);
  }
  return std::nullopt;
}

std::optional<std::string> describe_cut_message(std::string_view start, size_t file_size) {
  constexpr uint64_t kVarint = 0;
  constexpr uint64_t kLengthFirst = 2;
  // Models and tensors both begin with a number in field 1, and other files seldom do.
  if (!start.starts_with('\x08')) return std::nullopt;
  for (size_t at = 0; at < start.size();) {
    const std::optional<uint64_t> tag = read_varint(start, at);
    const std::optional<uint64_t> number = read_varint(start, at);
    if (!tag || !number || (*tag % 8 != kVarint && *tag % 8 != kLengthFirst)) break;
    if (*tag % 8 == kVarint) continue;
    if (*number > file_size - at) {
      return cat("it is cut off: it has ", file_size, " of at least ", at + *number,
                 " bytes; download or copy it again");
    }
    at += *number;
  }
  return std::nullopt;
}

}  // namespace dg::onnx

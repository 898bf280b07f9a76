#include "onnx/files/tensor_proto.hpp"

#include <absl/strings/numbers.h>
#include <dynagraph_onnx.pb.h>

#include <climits>
#include <cstring>
#include <utility>

#include "onnx/files/elements.hpp"
#include "onnx/files/wrong_file.hpp"
#include "onnx/limits.hpp"
#include "onnx/narrow_types.hpp"

namespace dg::onnx {
namespace {

template <class Field>
std::string_view field_bytes(const Field& field) {
  return {reinterpret_cast<const char*>(field.data()), field.size() * sizeof(*field.data())};
}

// The field that holds the elements, and how wide each is there: narrow types are stored as int32, and u32 as
// u64.
std::pair<std::string_view, size_t> stored_elements(const pb::TensorProto& proto, DType dtype) {
  if (!proto.raw_data().empty()) return {proto.raw_data(), size_of(dtype)};
  switch (dtype) {
    case DType::kF32:
      return {field_bytes(proto.float_data()), sizeof(float)};
    case DType::kF64:
      return {field_bytes(proto.double_data()), sizeof(double)};
    case DType::kI64:
      return {field_bytes(proto.int64_data()), sizeof(int64_t)};
    case DType::kU32:
    case DType::kU64:
      return {field_bytes(proto.uint64_data()), sizeof(uint64_t)};
    default:
      return {field_bytes(proto.int32_data()), sizeof(int32_t)};
  }
}

// Takes the low bytes of each stored element; a bool is true unless all are 0.
Tensor narrowed(DType dtype, const Extents& extents, std::string_view stored, size_t stored_width) {
  const Tensor tensor(dtype, extents);
  const size_t width = size_of(dtype);
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const std::string_view element = stored.substr(i * stored_width, stored_width);
    std::memcpy(tensor.data() + i * width, element.data(), width);
    if (dtype == DType::kBool) tensor.set_int(i, element.find_first_not_of('\0') != std::string_view::npos);
  }
  return tensor;
}

uint64_t parse_number(const pb::StringStringEntryProto& entry) {
  uint64_t number = 0;
  if (!absl::SimpleAtoi(entry.value(), &number)) {
    throw ModelError() << "the " << entry.key() << " of its external data, '" << entry.value()
                       << "', is not a size";
  }
  return number;
}

ExternalTensor describe_external(const pb::TensorProto& proto, DType dtype, const Extents& extents) {
  ExternalTensor tensor{dtype, extents, byte_count(dtype, extents)};
  for (const pb::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == "location") tensor.location = entry.value();
    if (entry.key() == "offset") tensor.offset = parse_number(entry);
    if (entry.key() == "length" && parse_number(entry) != 0)
      expect_bytes(dtype, extents, parse_number(entry));
  }
  return tensor;
}

int64_t checked_packed_size(const pb::TensorProto& proto, const NarrowType& type, const Extents& extents) {
  const int64_t needed = packed_size(type, extents);
  if (proto.data_location() == pb::TensorProto::EXTERNAL) return needed;
  const auto [bytes, width] = stored_elements(proto, DType::kU8);
  if (std::cmp_not_equal(bytes.size() / width, needed)) {
    throw ModelError() << "it has " << bytes.size() / width << " bytes of packed data, but " << type.name
                       << extents << " takes " << needed;
  }
  return needed;
}

// `indices` holds one offset, or one row of coordinates, for each value.
Tensor densify(const Extents& extents, const Tensor& values, const Tensor& indices) {
  // No bytes of the file bear out this shape.
  constexpr size_t kBytesPerNode = 1024;
  const size_t bytes = byte_count(values.dtype(), extents);
  if (std::cmp_greater(bytes / kBytesPerNode, most_nodes())) {
    throw ModelError() << "a sparse tensor of shape " << extents << " would take " << bytes
                       << " bytes; DYNAGRAPH_MAX_NODES raises the limit";
  }
  const Extents limits = indices.rank() == 2 ? extents : Extents{element_count(extents)};
  if (!is_integer(indices.dtype()))
    throw ModelError() << "the indices of a sparse tensor are " << indices.dtype() << ", not integers";
  if (indices.count() != values.count() * std::ssize(limits)) {
    throw ModelError() << "the indices of a sparse tensor do not match its values";
  }
  Tensor dense = Tensor::zeros(values.dtype(), extents);
  const size_t width = size_of(values.dtype());
  const Extents numbers = indices.ints();
  auto index = numbers.begin();
  for (int64_t i = 0; i < values.count(); ++i) {
    int64_t offset = 0;
    for (const int64_t limit : limits) {
      if (*index < 0 || *index >= limit)
        throw ModelError() << "index " << *index << " is outside its sparse tensor";
      offset = offset * limit + *index++;
    }
    std::memcpy(dense.data() + offset * width, values.data() + i * width, width);
  }
  return dense;
}

}  // namespace

StoredTensor TensorReader::read(const pb::TensorProto& proto) const {
  StoredTensor stored = read_packed(proto);
  const NarrowType* narrow = find_narrow_type(proto.data_type());
  if (narrow == nullptr) return stored;
  const Extents extents(proto.dims().begin(), proto.dims().end());
  return StoredTensor([=] { return unpack(*narrow, extents, stored.get()); }, narrow);
}

StoredTensor TensorReader::read_packed(const pb::TensorProto& proto) const try {
  Extents extents(proto.dims().begin(), proto.dims().end());
  std::optional<DType> dtype = find_dtype(proto.data_type());
  if (const NarrowType* narrow = find_narrow_type(proto.data_type())) {
    extents = {checked_packed_size(proto, *narrow, extents)};
    dtype = DType::kU8;
  }
  if (!dtype) return StoredTensor([code = proto.data_type()] { return Tensor(dtype_of_code(code), {0}); });
  if (proto.data_location() == pb::TensorProto::EXTERNAL)
    return external(describe_external(proto, *dtype, extents));

  const auto stored = stored_elements(proto, *dtype);
  expect_bytes(*dtype, extents, stored.first.size() / (stored.second / size_of(*dtype)));
  return StoredTensor([dtype = *dtype, extents, stored, owner = owner] {
    const auto& [bytes, width] = stored;
    if (width != size_of(dtype) || dtype == DType::kBool || bytes.empty())
      return narrowed(dtype, extents, bytes, width);
    return Tensor(dtype, extents, const_cast<char*>(bytes.data()), Memory::kHost, owner);
  });
} catch (Error& error) {
  if (!proto.name().empty()) error.prepend(cat("tensor '", proto.name(), "'"));
  throw;
}

StoredTensor TensorReader::read(const pb::SparseTensorProto& proto) const {
  const StoredTensor values = read(proto.values());
  const StoredTensor indices = read(proto.indices());
  const Extents extents(proto.dims().begin(), proto.dims().end());
  return StoredTensor([=] { return densify(extents, values.get(), indices.get()); }, values.narrow());
}

NamedTensor parse_tensor_proto(std::string_view bytes, const std::filesystem::path& folder) {
  const auto proto = std::make_shared<pb::TensorProto>();
  if (bytes.size() > INT_MAX || !proto->ParseFromArray(bytes.data(), bytes.size()) ||
      proto->data_type() == 0) {
    throw InputError() << describe_foreign_file(bytes).value_or(
        describe_cut_message(bytes, bytes.size())
            .value_or("it is neither a NumPy file nor an ONNX TensorProto"));
  }
  return {proto->name(), TensorReader{proto, files_in(folder)}.read(*proto).get()};
}

std::string to_tensor_proto(const NamedTensor& tensor) {
  pb::TensorProto proto;
  proto.set_name(tensor.name);
  proto.set_data_type(code_of(tensor.tensor.dtype()));
  for (const int64_t extent : tensor.tensor.extents()) proto.add_dims(extent);
  proto.set_raw_data(std::string(bytes_of(tensor.tensor)));
  if (proto.ByteSizeLong() > INT_MAX)
    throw InputError() << "a TensorProto holds at most 2 GB; write .npy instead";
  return proto.SerializeAsString();
}

}  // namespace dg::onnx

#include "ir/op.hpp"

#include <algorithm>
#include <bit>

#include "base/hash.hpp"
#include "ir/ops/pointwise.hpp"

namespace dg {
namespace {

template <class T>
bool same_attribute(const T* a, const T* b) {
  return *a == *b;
}
bool same_attribute(const double* a, const double* b) {
  return std::bit_cast<uint64_t>(*a) == std::bit_cast<uint64_t>(*b);
}
bool same_attribute(const Tensor* a, const Tensor* b) { return identical(*a, *b); }
bool same_attribute(const EnumField& a, const EnumField& b) { return *a.value == *b.value; }

template <class T>
size_t hash_attribute(const T* value) {
  return std::hash<T>()(*value);
}
template <class T>
size_t hash_attribute(const std::vector<T>* values) {
  size_t hash = values->size();
  for (const T& value : *values) hash = hash_combine(hash, std::hash<T>()(value));
  return hash;
}
// Weights are told apart by their ends, which spares reading all of them in every sweep of the rules.
size_t hash_attribute(const Tensor* value) {
  const size_t sample = std::min<size_t>(value->bytes(), 1024);
  const size_t ends = hash_combine(hash_bytes(value->data(), sample),
                                   hash_bytes(value->data() + value->bytes() - sample, sample));
  return hash_combine(ends, hash_attribute(&value->extents()));
}
size_t hash_attribute(const EnumField& field) { return *field.value; }

void for_each_dim_field(const Fields& fields, const std::function<void(Dim&)>& visit) {
  for (const Field& field : fields) {
    if (auto* const* dim = std::get_if<Dim*>(&field.value)) visit(**dim);
    if (auto* const* dims = std::get_if<std::vector<Dim>*>(&field.value))
      std::ranges::for_each(**dims, visit);
  }
}

}  // namespace

bool same_value(const Field& a, const Field& b) {
  return a.value.index() == b.value.index() &&
         std::visit([&]<class T>(const T& value) { return same_attribute(value, std::get<T>(b.value)); },
                    a.value);
}

size_t hash_value(const Field& field) {
  return std::visit([](const auto& value) { return hash_attribute(value); }, field.value);
}

std::string_view Op::name() const {
  const auto* pointwise = as<op::Pointwise>();
  return pointwise != nullptr ? name_of(pointwise->fn) : kind_->name;
}

Op Op::edited(const std::function<void(const Fields&)>& edit) const {
  Op copy(*kind_, op_.get());
  edit(copy.fields());
  return copy;
}

Op Op::with_flag(std::string_view name, bool value) const {
  return edited([&](const Fields& fields) {
    *std::get<bool*>(std::ranges::find(fields, name, &Field::name)->value) = value;
  });
}

std::vector<Dim> Op::dims() const {
  std::vector<Dim> dims;
  for_each_dim_field(fields(), [&](const Dim& dim) { dims.push_back(dim); });
  return dims;
}

Op Op::with_dims(const std::function<Dim(const Dim&)>& map) const {
  return edited([&](const Fields& fields) { for_each_dim_field(fields, [&](Dim& dim) { dim = map(dim); }); });
}

bool Op::operator==(const Op& other) const {
  return kind_ == other.kind_ &&
         (op_ == other.op_ || std::ranges::equal(fields(), other.fields(), same_value));
}

size_t Op::hash() const {
  size_t hash = std::hash<std::string_view>()(kind_->name);
  for (const Field& field : fields()) hash = hash_combine(hash, hash_value(field));
  return hash;
}

}  // namespace dg

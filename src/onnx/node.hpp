#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.hpp"
#include "ir/builder.hpp"
#include "onnx/expr.hpp"
#include "onnx/limits.hpp"

namespace dg::onnx {

struct Attribute;
struct Graph;
struct NarrowType;
struct NodeDef;
class Scope;

// What an ONNX name stands for. Sequences and optionals exist only while importing.
struct Datum {
  enum class Kind : uint8_t {
    kNothing,   // an input that is left out, or an empty optional
    kTensor,    // values[0]
    kSequence,  // one value for each element
    kStack,     // a sequence whose length is known only at run time: the rows of values[0]
    kPieces,   // the same, of unlike sizes on `axis`: their concatenation, their sizes, and where each starts
    kGrowing,  // a sequence that a loop carries: values[0] marks its unseen start, and the rest follow that
  };

  Kind kind = Kind::kNothing;
  Values values;
  const NarrowType* narrow = nullptr;  // of a tensor: the element type for which its own is the carrier
  int64_t axis = 0;

  static Datum tensor(Value value, const NarrowType* narrow = nullptr) {
    return value ? Datum{Kind::kTensor, {value}, narrow} : Datum{};
  }
  // Throws ModelError, which begins with `what`, unless it is a tensor.
  Value as_tensor(std::string_view what) const;
};

// A node's outputs, in order. Those that the node does not ask for may be null or left off the end.
struct Results {
  // NOLINTBEGIN(google-explicit-constructor): an importer returns whichever it has
  Results(Value only) : data{Datum::tensor(only)} {}
  Results(const Expr& only) : Results(only.value()) {}
  Results(const Values& values);
  Results(Datum only) : data{std::move(only)} {}
  Results(std::vector<Datum> all) : data(std::move(all)) {}
  // NOLINTEND(google-explicit-constructor)

  std::vector<Datum> data;
};

// One node, as its importer sees it. Whatever is missing or of the wrong kind is a ModelError, to which the
// caller adds the node's name.
class Node {
 public:
  Node(Scope& scope, const NodeDef& definition);

  Builder& builder() const;
  Scope& scope() const { return scope_; }
  const std::string& type() const;
  // The version of the node's own domain.
  int64_t opset() const;
  // A name for something of this node's that no ONNX value stands for. It is unique in the scope.
  std::string key(std::string_view what) const;
  // Before work whose amount the model chooses: counts it as `count` times `each` nodes, against their limit.
  void count_nodes(int64_t count, int64_t each = 1) const;

  size_t input_count() const;
  bool has_input(size_t position) const;
  // For operators where an empty tensor also stands for an input that is left out.
  bool has_elements(size_t position) const { return has_input(position) && input(position).count() != 0; }
  Value input(size_t position) const;
  // Null if the input is left out.
  Value optional_input(size_t position) const { return has_input(position) ? input(position) : Value(); }
  Values inputs() const;
  Expr expr(size_t position) const { return {builder(), input(position)}; }
  Expr expr(Value value) const { return {builder(), value}; }
  Datum datum(size_t position) const;
  std::vector<Datum> data() const;
  // Null unless that input has a narrow type.
  const NarrowType* narrow_input(size_t position) const;
  // The same inputs, in that order, under another type and other attributes.
  NodeDef respelled(const std::string& type, const std::vector<size_t>& positions,
                    std::vector<Attribute> attributes) const;

  // For an input that decides a rank, an axis or the like. Throws NeedsValue if it depends on data.
  Tensor constant_input(size_t position) const;
  // The elements of a small integer input, as expressions. The default has room for two for each axis.
  std::vector<Dim> input_dims(size_t position, int64_t most = 2 * kMostAxes) const;
  Dim input_dim(size_t position) const;
  // A size that must be known while importing. Throws NeedsValue, which names it by `what`, if it is not.
  int64_t static_size(const Dim& size, std::string_view what) const;

  size_t output_count() const;
  bool wants_output(size_t position) const;

  // Attributes. Those without a default are required.
  const Attribute* find_attribute(std::string_view name) const;
  bool has(std::string_view name) const { return find_attribute(name) != nullptr; }
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = std::nullopt) const;
  bool flag(std::string_view name, bool otherwise = false) const { return integer(name, otherwise) != 0; }
  double real(std::string_view name, std::optional<double> otherwise = std::nullopt) const;
  std::string text(std::string_view name, std::optional<std::string_view> otherwise = std::nullopt) const;
  // The position of the attribute's text among `choices`; the first of them is the default.
  size_t choice(std::string_view name, const std::vector<std::string_view>& choices) const;
  Extents integers(std::string_view name) const;
  Extents integers(std::string_view name, Extents otherwise) const;
  std::vector<double> reals(std::string_view name) const;
  std::vector<double> reals(std::string_view name, std::vector<double> otherwise) const;
  std::vector<std::string> texts(std::string_view name, std::vector<std::string> otherwise) const;
  Tensor tensor(std::string_view name) const;
  // Null unless that attribute is a tensor of a narrow type, or the code of one.
  const NarrowType* narrow_type(std::string_view name) const;
  const Graph& graph(std::string_view name) const;
  // An integer attribute that holds one of ONNX's codes for element types. Code 0, undefined, gives the
  // default.
  DType dtype(std::string_view name, std::optional<DType> otherwise = std::nullopt) const;
  // An integer attribute that is an axis of a tensor of that rank, counted from the front.
  int64_t axis(std::string_view name, int64_t rank, std::optional<int64_t> otherwise = std::nullopt) const;
  // A list that older opsets give as an attribute and newer ones as a constant input; empty if neither is
  // there.
  std::optional<Extents> integers_or_input(std::string_view name, size_t position) const;
  // The same for a required list whose input need not be constant.
  std::vector<Dim> sizes_or_input(std::string_view name, size_t position, int64_t most = 2 * kMostAxes) const;

 private:
  Scope& scope_;
  const NodeDef& definition_;
  mutable int64_t static_sizes_ = 0;  // numbers their keys
};

// Throws ModelError with the parts as its text, unless the condition holds.
template <class... Parts>
void expect(bool holds, const Parts&... otherwise) {
  if (!holds) throw ModelError() << cat(otherwise...);
}

}  // namespace dg::onnx

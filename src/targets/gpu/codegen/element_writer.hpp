#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>

#include "ir/ops/reduction.hpp"
#include "targets/gpu/codegen/code_scope.hpp"

namespace dg::gpu {

// What the values of a stage, and the parameters of its regions, stand for.
struct Bindings {
  // A region's parameters get the buffers of the fusion's inputs.
  void enter(const Instruction& fusion);
  // The value behind any reshapes, also those outside its region. It tells what is known of the elements.
  Value origin_of(Value value) const;

  std::unordered_map<Value, BufferId> stored;
  std::unordered_map<Value, Value> arguments;
};

// The name of the struct in kernels/reducers.hpp.
std::string reducer_name(Reduction kind, DType dtype, bool last = false, const Dim& length = kUnbounded);

// Writes the code for single elements of a value: a load if it is stored, and otherwise its operator applied
// to the elements of its inputs. It writes the regions of all fusions, around a hand-written kernel or alone.
class ElementWriter : public CodeScope {
 public:
  ElementWriter(KernelWriter& kernel, const Bindings& bindings);

  Names elements(const Value& value, const Lanes& lanes);
  std::string element(const Value& value, const Index& index) { return elements(value, {index})[0]; }
  std::string element_at(const Value& value, const Shape& coordinates) {
    return element(value, index_at(value.shape(), coordinates));
  }
  Names load(BufferId buffer, const Lanes& lanes);
  void store(BufferId buffer, const Lanes& lanes, const Names& values);

  // The scale and the zero point of one block of a `dequantize`, as f32.
  Names steps_of_block(const Instruction& dequantize, const Dim& row, const Dim& block);
  // The element of `indices`, counted from the start of an axis; or -1, after a fault of `instruction`.
  std::string checked_index(const Instruction& instruction, size_t site, const Value& indices,
                            const Index& at, const Dim& size, bool wraps = true);

  // Values that are the same wherever the code asks for them: one name, or one for each lane.
  std::unordered_map<Value, Names> pinned;
  // For some of those names, that of a fn::SharedDivisor.
  std::unordered_map<Code, Code> divisors;
  // Parameters of a primitive's sub-module, and the values that they stand for.
  std::unordered_map<Value, Value> aliases;
  // May take over a load, by giving an expression for the element.
  std::function<std::optional<std::string>(BufferId, const Dim& offset)> intercept_load;

 private:
  Names compute(const Value& value, const Lanes& lanes);
  Names one_by_one(const Value& value, const Lanes& lanes);
  // Variables that branches then assign.
  Names declare(DType dtype, size_t count);
  void assign(const Names& variables, const Names& values);
  std::string pick(const Names& choices, const Dim& number);

  // pointwise_elements.cpp
  Names pointwise_elements(const Value& value, const Lanes& lanes);
  std::optional<Names> packed_codes(const Value& value, const Lanes& lanes);
  std::vector<Names> operands_by_lane(const Values& inputs, const Lanes& lanes);
  // view_elements.cpp
  Index reshaped_index(const Index& index, const Shape& from, const Shape& to);
  std::optional<Names> source_elements(const Value& value, const Lanes& lanes);
  std::optional<Names> view_elements(const Value& value, const Lanes& lanes);
  Names concat_elements(const Value& value, const Lanes& lanes);
  // indexed_elements.cpp
  std::optional<Names> indexed_elements(const Value& value, const Lanes& lanes);
  Names gather_elements(const Value& value, const Lanes& lanes);
  Names dequantized_elements(const Value& value, const Lanes& lanes);
  // window_elements.cpp
  std::optional<Names> window_elements(const Value& value, const Lanes& lanes);
  Names accumulate(const std::string& reducer, DType result, size_t lanes,
                   const std::function<std::pair<Names, Dim>()>& open_loops);
  Names pool_elements(const Value& value, const Lanes& lanes);
  Names roi_align_elements(const Value& value, const Lanes& lanes);
  Names search_elements(const Value& value, const Lanes& lanes);

  const Bindings& bindings_;
};

// The initialiser of a Vec, and the elements of one.
inline Code vector_of(const Names& values) { return aggregate("", {aggregate("", terms(values))}); }
Names elements_of_vector(const Code& vector, size_t count);

// The lanes, each with its coordinates in `shape` as `map` makes them from its own.
Lanes map_lanes(const Lanes& lanes, const Shape& shape, const std::function<Shape(Shape)>& map);
// Whether all lanes have the same coordinates from axis `first` up to, but not including, `last`.
bool lanes_agree(const Lanes& lanes, int64_t first, int64_t last);

}  // namespace dg::gpu

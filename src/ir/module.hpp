#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ir/op.hpp"
#include "ir/type.hpp"

namespace dg {

struct Instruction;
class Module;

// A node of the user's model.
struct Origin {
  std::string type;
  std::string name;  // the node's, or that of its first output if it has none

  bool operator==(const Origin&) const = default;
};

// The first is the node that error messages name.
using Origins = std::vector<Origin>;

void merge_origins(Origins& into, const Origins& others);

// One result of an instruction.
struct Value {
  Instruction* instruction = nullptr;
  size_t index = 0;

  const TensorType& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int64_t rank() const { return type().rank(); }
  const Dim& dim(int64_t axis) const { return shape()[axis]; }
  Dim count() const { return type().count(); }

  // Of the instruction that makes it.
  template <Operator T>
  const T* as() const;
  Value input(size_t position) const;

  explicit operator bool() const { return instruction != nullptr; }
  bool operator==(const Value&) const = default;
};

using Values = std::vector<Value>;

// A condition that an instruction needs of its sizes. Each "{}" in the message stands for one of `values`.
struct Requirement {
  Dim condition;
  std::string message;
  std::vector<Dim> values;
};

struct Instruction {
  Op op;
  Values inputs;
  std::vector<Module> modules;  // the branches of an `if`, the body of a `loop`, a region
  Origins origins;
  Types types;               // one for each result
  std::vector<Dim> symbols;  // the sizes that it works out at run time
  // Where it stood before fusion moved and copied it. Of two faults, the one that stood first is reported.
  size_t position = 0;

  template <Operator T>
  const T* as() const {
    return op.as<T>();
  }
  Value result(size_t index = 0) const { return {const_cast<Instruction*>(this), index}; }
  Values results() const;
  Traits traits() const { return op.traits(*this); }
  // As Gather 'head/Gather_7', or the operator's name if it has no origin.
  std::string place() const;

  // Works out `types` and `symbols` from the operator and the inputs, and returns what it could not prove.
  // A symbol is kept while its range and bound stay the same. Throws ModelError for inputs of the wrong kind.
  std::vector<Requirement> infer();
  // Whether its sizes provably suit it. Otherwise it may be evaluated only after the checks that guard it.
  bool needs_no_check() const;
};

// A graph in SSA form. Instructions come after those whose results or symbols they use. A sub-module sees no
// value of its parent, only its own parameters, but it may use the parent's symbols.
class Module {
 public:
  Module() = default;
  Module(Module&&) = default;
  Module& operator=(Module&&) = default;
  ~Module() = default;

  // Shares the symbols and the constants' elements with the original.
  Module clone() const;

  // Adds the instruction as it is, with no folding and no checks: see Builder for those.
  Instruction& append(Instruction instruction);
  Value add_parameter(std::string name, TensorType type);

  std::vector<std::unique_ptr<Instruction>> instructions;
  Values parameters;
  // Symbols that take their value from the parameters' extents. Each is a whole size of some parameter.
  std::vector<Dim> input_sizes;
  Values outputs;
  std::vector<std::string> output_names;  // empty in sub-modules
};

// Whether it can fail a run, given that the checks before it have passed.
bool can_fault(const Instruction& instruction);
bool any_can_fault(const Module& module);

inline bool is_surely_empty(Value value) { return value.count().interval().max == 0; }

inline const TensorType& Value::type() const { return instruction->types[index]; }
inline Value Value::input(size_t position) const { return instruction->inputs[position]; }

template <Operator T>
const T* Value::as() const {
  return instruction->as<T>();
}

}  // namespace dg

template <>
struct std::hash<dg::Value> {
  size_t operator()(const dg::Value& value) const {
    return std::hash<const void*>()(value.instruction) + value.index;
  }
};

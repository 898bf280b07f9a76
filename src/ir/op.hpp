#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/fields.hpp"
#include "ir/traits.hpp"
#include "ir/type.hpp"

namespace dg {

class InferContext;
class EvalContext;
struct Instruction;

// An operator is a plain struct in ir/ops/ with its attributes, its shape rule, its traits and its
// reference evaluation, and a line in ir/ops/registry.cpp.
template <class T>
concept Operator = requires(T op, InferContext& infer, const Instruction& instruction, EvalContext& eval) {
  { T::kName } -> std::convertible_to<std::string_view>;
  { T::kForm } -> std::convertible_to<Form>;
  { op.fields() } -> std::same_as<Fields>;
  { op.infer(infer) } -> std::same_as<Types>;
  { op.traits(instruction) } -> std::same_as<Traits>;
  op.evaluate(eval);
};

// What the registry knows about one operator struct.
struct OpKind {
  std::string_view name;
  Form form;
  std::shared_ptr<void> (*copy)(const void* op);  // of null: the defaults
  Fields (*fields)(void* op);
  Types (*infer)(const void* op, InferContext& context);
  Traits (*traits)(const void* op, const Instruction& instruction);
  void (*evaluate)(const void* op, EvalContext& context);
};

template <Operator T>
const OpKind& kind_of();

// Any operator, as an immutable value.
class Op {
 public:
  template <Operator T>
  Op(const T& op) : Op(kind_of<T>(), &op) {}  // NOLINT(google-explicit-constructor)

  // The operator of that name with its default attributes.
  static std::optional<Op> named(std::string_view name);
  static std::vector<std::string> all_names();

  const OpKind& kind() const { return *kind_; }
  Form form() const { return kind_->form; }
  // The struct's name, except that a pointwise operator goes by its function.
  std::string_view name() const;

  // Null unless it is a T.
  template <Operator T>
  const T* as() const {
    return kind_ == &kind_of<T>() ? static_cast<const T*>(op_.get()) : nullptr;
  }

  // For reading only.
  Fields fields() const { return kind_->fields(op_.get()); }
  // A copy whose fields `edit` has changed.
  Op edited(const std::function<void(const Fields&)>& edit) const;
  // A copy with that flag, which it must have, set so.
  Op with_flag(std::string_view name, bool value) const;
  // The sizes among its attributes, and a copy with each of them mapped.
  std::vector<Dim> dims() const;
  Op with_dims(const std::function<Dim(const Dim&)>& map) const;

  Types infer(InferContext& context) const { return kind_->infer(op_.get(), context); }
  Traits traits(const Instruction& instruction) const { return kind_->traits(op_.get(), instruction); }
  void evaluate(EvalContext& context) const { kind_->evaluate(op_.get(), context); }

  bool operator==(const Op& other) const;
  size_t hash() const;

 private:
  Op(const OpKind& kind, const void* op) : kind_(&kind), op_(kind.copy(op)) {}

  const OpKind* kind_;
  std::shared_ptr<void> op_;
};

}  // namespace dg

#include <algorithm>
#include <charconv>
#include <map>

#include "base/error.hpp"
#include "ir/edit.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/fusion.hpp"
#include "ir/scanner.hpp"
#include "ir/text.hpp"
#include "ir/verifier.hpp"

namespace dg {
namespace {

[[noreturn]] void reject(const std::string& problem) { throw ModelError() << problem; }

class Parser {
 public:
  explicit Parser(std::string_view text) : in_(text) {}

  Module whole() {
    try {
      if (!in_.accept_word("graph")) reject("expected 'graph'");
      Module module = graph();
      if (!in_.at_end()) reject("expected the end of the text");
      return module;
    } catch (Error& error) {
      error.prepend(in_.place());
      throw;
    }
  }

 private:
  using Scope = std::map<std::string, Value>;

  // Bounds the recursion, here and over the sizes that are read, so that no text can overflow the stack.
  static constexpr int kDeepest = 200;

  class Nested {
   public:
    explicit Nested(Parser& parser) : depth_(parser.depth_) {
      if (++depth_ > kDeepest) reject("nested too deeply");
    }
    ~Nested() { --depth_; }

   private:
    int& depth_;
  };

  Dim call(const std::string& function) {
    std::vector<Dim> x;
    in_.list(")", [&] { x.push_back(dim()); });
    if (function == "zero" && x.size() == 1) return equal(x[0], 0);
    if (function == "nonnegative" && x.size() == 1) return less_equal(0, x[0]);
    if (function == "select" && x.size() == 3) return select(x[0], x[1], x[2]);
    if ((function != "min" && function != "max") || x.empty())
      reject(cat("no function ", function, " takes that"));
    Dim result = x[0];
    for (const Dim& operand : x) result = function == "min" ? min(result, operand) : max(result, operand);
    return result;
  }

  Dim factor() {
    const Nested nested(*this);
    if (in_.accept("-9223372036854775808")) return -kUnbounded - 1;
    if (in_.accept("-")) return -factor();
    if (in_.accept("(")) {
      Dim inner = dim();
      in_.expect(")");
      return inner;
    }
    if (std::isdigit(static_cast<unsigned char>(in_.peek())) != 0) return in_.integer();
    const std::string name = in_.name();
    if (in_.accept("(")) return call(name);
    const auto found = symbols_.find(name);
    if (found == symbols_.end()) reject("the size " + name + " is not defined");
    if (hidden_.contains(found->second)) reject("the size " + name + " is defined only inside its loop");
    return found->second;
  }

  Dim term() {
    Dim result = factor();
    while (true) {
      if (result.depth() > kDeepest) reject("nested too deeply");
      if (in_.accept("*")) {
        result = result * factor();
      } else if (in_.accept("/")) {
        result = floor_div(result, factor());
      } else if (in_.accept("%")) {
        result = floor_mod(result, factor());
      } else {
        return result;
      }
    }
  }

  Dim dim() {
    Dim result = term();
    while (in_.peek() == '+' || in_.peek() == '-') {
      result = in_.accept("+") ? result + term() : (in_.expect("-"), result - term());
    }
    return result;
  }

  TensorType type() {
    TensorType result;
    read(&result.dtype);
    in_.expect("[");
    in_.list("]", [&] { result.shape.push_back(dim()); });
    return result;
  }

  void read(int64_t* value) { *value = in_.integer(); }
  void read(double* value) { *value = in_.real(); }
  void read(std::string* value) { *value = in_.name(); }
  void read(Dim* value) { *value = dim(); }

  void read(bool* value) {
    *value = in_.accept_word("true");
    if (!*value && !in_.accept_word("false")) reject("expected true or false");
  }

  void read(DType* value) {
    const std::optional<DType> dtype = dtype_named(in_.name());
    if (!dtype) reject("expected an element type");
    *value = *dtype;
  }

  void read(const EnumField& field) {
    const auto found = std::ranges::find(field.names, in_.name());
    if (found == field.names.end()) reject("expected one of " + join(field.names));
    *field.value = found - field.names.begin();
  }

  template <class T>
  void read(std::vector<T>* values) {
    values->clear();
    in_.expect("{");
    in_.list("}", [&] { read(&values->emplace_back()); });
  }

  int64_t integer_element(DType dtype) {
    if (dtype != DType::kU64) return in_.integer();
    const std::string_view digits = in_.number();
    uint64_t value = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), value).ec != std::errc())
      reject("expected a u64");
    return static_cast<int64_t>(value);
  }

  void read(Tensor* value) {
    const TensorType declared = type();
    std::vector<double> floats;
    Extents integers;
    in_.expect("{");
    in_.list("}", [&] {
      is_float(declared.dtype) ? floats.push_back(in_.real())
                               : integers.push_back(integer_element(declared.dtype));
    });
    const std::optional<Extents> extents = static_extents(declared.shape);
    if (!extents || declared.count() != std::ssize(floats) + std::ssize(integers)) {
      reject(cat("these elements do not fill ", declared));
    }
    *value = is_float(declared.dtype) ? Tensor::from_floats(declared.dtype, *extents, floats)
                                      : Tensor::from_ints(declared.dtype, *extents, integers);
  }

  Op op() {
    const std::string name = in_.name();
    const std::optional<Op> found = Op::named(name);
    if (!found || name == "parameter") reject("there is no operator " + name);
    if (!in_.accept("[")) return *found;
    return found->edited([&](const Fields& fields) {
      in_.list("]", [&] {
        const std::string key = in_.name();
        const auto field = std::ranges::find(fields, key, &Field::name);
        if (field == fields.end()) reject(name + " has no attribute " + key);
        in_.expect("=");
        std::visit([&](auto value) { read(value); }, field->value);
      });
    });
  }

  // A quoted name is a parameter's, and may look like a number.
  std::pair<std::string, std::string> value_name() {
    in_.expect("%");
    const bool is_quoted = in_.peek() == '"';
    const std::string name = in_.name();
    return {is_quoted ? '"' + name : name, name};
  }

  Value value(const Scope& scope) {
    const auto [key, name] = value_name();
    const auto found = scope.find(key);
    if (found == scope.end()) reject("%" + name + " is not defined");
    return found->second;
  }

  void define(Scope& scope, const std::string& key, Value value) {
    if (!scope.emplace(key, value).second) reject("%" + key + " is defined twice");
  }

  void annotations(Instruction& instruction) {
    if (in_.accept_word("defines")) {
      size_t number = 0;
      do {
        if (number == instruction.symbols.size()) reject("it defines fewer sizes");
        const Dim& symbol = instruction.symbols[number++];
        symbols_[in_.name()] =
            symbol.interval().min == symbol.interval().max ? symbol.interval().min : symbol;
      } while (in_.accept(","));
    }
    if (in_.accept(":")) {
      Types declared = {type()};
      while (in_.accept(",")) declared.push_back(type());
      const auto agree = [](const TensorType& a, const TensorType& b) {
        return a.dtype == b.dtype && provably_equal(a.shape, b.shape);
      };
      if (!std::ranges::equal(declared, instruction.types, agree))
        reject("the types are " + join(instruction.types));
    }
    if (in_.accept_word("from")) {
      do {
        instruction.origins.push_back({in_.name(), in_.name()});
      } while (in_.accept(","));
    }
  }

  void instruction(Module& module, Scope& scope) {
    std::vector<std::string> results;
    if (in_.peek() == '%') in_.list("=", [&] { results.push_back(value_name().first); });
    Instruction parsed{.op = op()};
    in_.expect("(");
    in_.list(")", [&] { parsed.inputs.push_back(value(scope)); });
    while (in_.accept_word("graph")) parsed.modules.push_back(graph());
    const bool is_loop = parsed.as<op::Loop>() != nullptr;
    const bool takes_graphs =
        is_loop || parsed.as<op::If>() || parsed.as<op::Attention>() || parsed.as<op::Fusion>();
    if (!parsed.modules.empty() && !takes_graphs) reject(cat(parsed.op.name(), " takes no graph"));
    parsed.infer();
    if (is_loop) hidden_.merge(to_dim_set(defined_symbols(parsed.modules[0])));
    if (results.size() != parsed.types.size())
      reject(cat(parsed.op.name(), " has ", parsed.types.size(), " results"));
    annotations(parsed);
    const Instruction& added = module.append(std::move(parsed));
    for (size_t i = 0; i < results.size(); ++i) define(scope, results[i], added.result(i));
  }

  Dim input_size() {
    const std::string name = in_.name();
    if (!in_.accept_word("in")) reject("expected 'in'");
    const int64_t low = in_.integer();
    in_.expect("..");
    const int64_t high = in_.integer();
    if (low < 0 || high < low) reject("no size lies in that range");
    return symbols_[name] = Dim::symbol(name, {low, high});
  }

  Module graph() {
    const Nested nested(*this);
    Module module;
    Scope scope;
    if (in_.accept("<")) in_.list(">", [&] { module.input_sizes.push_back(input_size()); });
    in_.expect("(");
    in_.list(")", [&] {
      const auto [key, name] = value_name();
      in_.expect(":");
      const Value parameter = module.add_parameter(name, type());
      parameter.instruction->infer();
      define(scope, key, parameter);
    });
    if (const std::optional<Dim> size = unbound_input_size(module))
      reject(cat("no parameter has the size ", *size));
    in_.expect("{");
    while (!in_.accept_word("return")) instruction(module, scope);
    in_.list("}", [&] {
      module.outputs.push_back(value(scope));
      if (!in_.accept_word("as")) return;
      module.output_names.resize(module.outputs.size() - 1);
      module.output_names.push_back(in_.name());
    });
    if (!module.output_names.empty()) module.output_names.resize(module.outputs.size());
    return module;
  }

  Scanner in_;
  std::map<std::string, Dim> symbols_;
  DimSet hidden_;  // the symbols of the loop bodies that have ended
  int depth_ = 0;
};

}  // namespace

Module parse_module(std::string_view text) { return Parser(text).whole(); }

}  // namespace dg

#include <absl/strings/ascii.h>
#include <algorithm>
#include <array>
#include <charconv>
#include <iomanip>
#include <unordered_map>

#include "base/text.hpp"
#include "ir/ops/sources.hpp"
#include "ir/text.hpp"

namespace dg {
namespace {

// Names come from models, so anything that is not printable ASCII is escaped.
std::string quoted_text(const std::string& text) {
  std::ostringstream out = text_stream();
  out << '"';
  for (const unsigned char letter : text) {
    if (letter == '"' || letter == '\\') {
      out << '\\' << letter;
    } else if (letter < ' ' || letter > '~') {
      out << "\\x" << std::hex << std::setw(2) << std::setfill('0') << int{letter};
    } else {
      out << letter;
    }
  }
  return out.str() + '"';
}

bool is_plain_name(const std::string& name) {
  const auto is_letter = [](unsigned char letter) { return absl::ascii_isalpha(letter) || letter == '_'; };
  return !name.empty() && is_letter(name[0]) && std::ranges::all_of(name, [&](unsigned char letter) {
    return is_letter(letter) || absl::ascii_isdigit(letter);
  });
}

class Printer {
 public:
  explicit Printer(const PrintOptions& options) : options_(options) {}

  std::string op_text(const Op& op) {
    const Op defaults = *Op::named(op.name());
    const Fields usual = defaults.fields();
    const Fields fields = op.fields();
    std::vector<std::string> shown;
    for (size_t i = 0; i < fields.size(); ++i) {
      if (same_value(fields[i], usual[i])) continue;
      shown.push_back(
          cat(fields[i].name, '=', std::visit([&](auto value) { return text(value); }, fields[i].value)));
    }
    return shown.empty() ? std::string(op.name()) : cat(op.name(), '[', join(shown), ']');
  }

  std::string module_text(const Module& module, const std::string& indent) {
    std::string out = header(module, indent.empty()) + " {\n";
    for (const auto& instruction : module.instructions) {
      if (instruction->as<op::Parameter>() == nullptr)
        out += indent + "  " + line(*instruction, indent + "  ") + "\n";
    }
    std::vector<std::string> outputs;
    for (size_t i = 0; i < module.outputs.size(); ++i) {
      const bool named = i < module.output_names.size() && !module.output_names[i].empty();
      outputs.push_back(name(module.outputs[i]) +
                        (named ? " as " + quoted_text(module.output_names[i]) : ""));
    }
    return cat(out, indent, "  return ", join(outputs), "\n", indent, "}");
  }

 private:
  static std::string text(const bool* value) { return *value ? "true" : "false"; }
  static std::string text(const int64_t* value) { return std::to_string(*value); }
  static std::string text(const std::string* value) { return quoted_text(*value); }
  static std::string text(const DType* value) { return cat(*value); }
  static std::string text(const Extents* values) { return cat('{', join(*values), '}'); }
  static std::string text(const EnumField& field) { return std::string(field.names[*field.value]); }
  static std::string text(const double* value) {
    std::array<char, 32> digits{};
    return {digits.begin(), std::to_chars(digits.begin(), digits.end(), *value).ptr};
  }
  std::string text(const Tensor* value) const { return to_string(*value, options_.most_elements); }
  std::string text(const std::vector<Dim>* dims) const { return cat('{', listed(*dims), '}'); }
  std::string text(const Dim* dim) const {
    const auto symbol_name = [&](const Dim& symbol) {
      const auto found = symbols_.find(symbol);
      return found == symbols_.end() ? symbol.name() : found->second;
    };
    return to_string(*dim, symbol_name, std::max(options_.most_elements, kMostShownParts));
  }

  std::string listed(const std::vector<Dim>& dims) const {
    std::vector<std::string> parts;
    for (const Dim& dim : dims) parts.push_back(text(&dim));
    return join(parts);
  }

  std::string type_text(const TensorType& type) const {
    return cat(type.dtype, '[', listed(type.shape), ']');
  }

  std::string name(const Value& value) const {
    const auto found = values_.find(value);
    return found == values_.end() ? "%undefined" : found->second;
  }

  std::string name_symbol(const Dim& symbol) { return symbols_[symbol] = cat('n', symbol_count_++); }
  std::string name_value(const Value& value) { return values_[value] = cat('%', value_count_++); }

  std::string header(const Module& module, bool is_main) {
    std::vector<std::string> sizes;
    for (const Dim& size : module.input_sizes) {
      sizes.push_back(cat(name_symbol(size), " in ", size.interval().min, "..", size.interval().max));
    }
    std::vector<std::string> parameters;
    for (const Value& parameter : module.parameters) {
      const std::string& given = parameter.as<op::Parameter>()->name;
      if (is_main) values_[parameter] = "%" + (is_plain_name(given) ? given : quoted_text(given));
      parameters.push_back((is_main ? name(parameter) : name_value(parameter)) + ": " +
                           type_text(parameter.type()));
    }
    return cat("graph", sizes.empty() ? "" : cat('<', join(sizes), '>'), '(', join(parameters), ')');
  }

  std::string line(const Instruction& instruction, const std::string& indent) {
    std::vector<std::string> results;
    std::vector<std::string> inputs;
    for (const Value& result : instruction.results()) results.push_back(name_value(result));
    for (const Value& input : instruction.inputs) inputs.push_back(name(input));
    std::string out =
        cat(join(results), results.empty() ? "" : " = ", op_text(instruction.op), '(', join(inputs), ')');
    for (const Module& module : instruction.modules) out += " " + module_text(module, indent);

    const auto add_list = [&](std::string_view lead, const auto& items, const auto& item_text) {
      std::vector<std::string> parts;
      for (const auto& item : items) parts.push_back(item_text(item));
      if (!parts.empty()) out += cat(lead, join(parts));
    };
    add_list(" defines ", instruction.symbols, [&](const Dim& symbol) { return name_symbol(symbol); });
    add_list(" : ", instruction.types, [&](const TensorType& type) { return type_text(type); });
    if (options_.origins) {
      add_list(" from ", instruction.origins, [](const Origin& origin) {
        return (is_plain_name(origin.type) ? origin.type : quoted_text(origin.type)) + " " +
               quoted_text(origin.name);
      });
    }
    return out;
  }

  PrintOptions options_;
  std::unordered_map<Value, std::string> values_;
  std::unordered_map<Dim, std::string> symbols_;
  size_t value_count_ = 0;
  size_t symbol_count_ = 0;
};

}  // namespace

std::string to_text(const Module& module, const PrintOptions& options) {
  return Printer(options).module_text(module, "") + "\n";
}

std::string to_text(const Op& op, const PrintOptions& options) { return Printer(options).op_text(op); }

}  // namespace dg

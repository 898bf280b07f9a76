#include <cstdlib>
#include <ostream>

#include "ir/dim.hpp"

namespace dg {
namespace {

using Kind = Dim::Kind;
using Namer = std::function<std::string(const Dim&)>;

class DimWriter {
 public:
  DimWriter(const Namer& name, int64_t most_parts) : name_(name), parts_left_(most_parts) {}

  void write(const Dim& dim) {
    --parts_left_;
    switch (dim.kind()) {
      case Kind::kConstant:
        text += std::to_string(dim.constant());
        break;
      case Kind::kSymbol:
        text += name_ ? name_(dim) : dim.name();
        break;
      case Kind::kSum:
        return write_sum(dim);
      case Kind::kProduct:
        return write_operands(dim, "*", &DimWriter::write_factor);
      case Kind::kDiv:
        return write_operands(dim, " / ", &DimWriter::write_factor);
      case Kind::kMod:
        return write_operands(dim, " % ", &DimWriter::write_factor);
      case Kind::kMin:
        return write_call("min(", dim);
      case Kind::kMax:
        return write_call("max(", dim);
      case Kind::kNonNegative:
        return write_call("nonnegative(", dim);
      case Kind::kZero:
        return write_call("zero(", dim);
      case Kind::kSelect:
        return write_call("select(", dim);
    }
  }

  std::string text;

 private:
  bool breaks_off() {
    if (parts_left_ <= 0) text += "...";
    return parts_left_ <= 0;
  }

  // In parentheses, unless it binds more tightly than * / and %.
  void write_factor(const Dim& dim) {
    const bool loose = dim.kind() == Kind::kSum || dim.kind() == Kind::kProduct || dim.kind() == Kind::kDiv ||
                       dim.kind() == Kind::kMod || (dim.is_constant() && dim.constant() < 0);
    if (loose) text += '(';
    write(dim);
    if (loose) text += ')';
  }

  void write_operands(const Dim& dim, const char* separator, void (DimWriter::*write_one)(const Dim&)) {
    for (size_t i = 0; i < dim.operands().size(); ++i) {
      if (i > 0) text += separator;
      if (breaks_off()) return;
      (this->*write_one)(dim.operands()[i]);
    }
  }

  void write_call(const char* opening, const Dim& dim) {
    text += opening;
    write_operands(dim, ", ", &DimWriter::write);
    text += ')';
  }

  void write_sum(const Dim& sum) {
    for (size_t i = 0; i < sum.operands().size(); ++i) {
      const Dim& term = sum.operands()[i];
      const int64_t times = sum.coefficients()[i];
      if (i > 0) text += times < 0 ? " - " : " + ";
      if (i == 0 && times < 0) text += '-';
      if (breaks_off()) return;
      if (std::abs(times) != 1) text += std::to_string(std::abs(times)) + '*';
      term.kind() == Kind::kProduct || times == 1 ? write(term) : write_factor(term);
    }
    if (sum.offset() != 0)
      text += (sum.offset() < 0 ? " - " : " + ") + std::to_string(std::abs(sum.offset()));
  }

  const Namer& name_;
  int64_t parts_left_;
};

}  // namespace

std::string to_string(const Dim& dim, const Namer& name, int64_t most_parts) {
  DimWriter writer(name, most_parts);
  writer.write(dim);
  return std::move(writer.text);
}

std::ostream& operator<<(std::ostream& out, const Dim& dim) { return out << to_string(dim); }

}  // namespace dg

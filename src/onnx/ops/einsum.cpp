#include <absl/strings/ascii.h>

#include <algorithm>
#include <map>

#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/matrix.hpp"

// Einsum as a chain of batched matrix products, from the first operand to the last.
namespace dg::onnx {
namespace {

// One for each axis: a letter's code, or for the axes of an ellipsis a negative number counted from its end.
using Labels = std::vector<int64_t>;
using LabelSizes = std::map<int64_t, Dim>;

struct Term {
  Value value;
  Labels labels;
};

constexpr std::string_view kEllipsis = "...";

bool contains(const Labels& labels, int64_t label) { return std::ranges::count(labels, label) != 0; }

Labels concatenated(Labels front, const Labels& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Labels filtered(Labels labels, const Labels& by, bool present) {
  std::erase_if(labels, [&](int64_t label) { return contains(by, label) != present; });
  return labels;
}
Labels among(const Labels& labels, const Labels& others) { return filtered(labels, others, true); }
Labels without(const Labels& labels, const Labels& others) { return filtered(labels, others, false); }

Labels parse_letters(std::string_view text) {
  for (const unsigned char letter : text) {
    expect(absl::ascii_isalpha(letter), "the equation has '", letter, "' where a letter should be");
  }
  return {text.begin(), text.end()};
}

Labels parse_labels(std::string_view text, int64_t ellipsis_rank) {
  const size_t dots = text.find(kEllipsis);
  if (dots == std::string_view::npos) return parse_letters(text);
  return concatenated(concatenated(parse_letters(text.substr(0, dots)), axis_range(-ellipsis_rank, 0)),
                      parse_letters(text.substr(dots + kEllipsis.size())));
}

std::vector<Term> parse_terms(const std::string& text, const Values& operands) {
  expect(std::ranges::count(text, ',') + 1 == std::ssize(operands), "the equation's '", text,
         "' does not have one term for each of the ", operands.size(), " inputs");
  std::vector<Term> terms;
  size_t start = 0;
  for (const Value operand : operands) {
    const std::string term = text.substr(start, text.find(',', start) - start);
    start += term.size() + 1;
    terms.push_back({operand, parse_labels(term, operand.rank() - std::ssize(parse_labels(term, 0)))});
    expect(std::ssize(terms.back().labels) == operand.rank(), "the term '", term, "' does not suit ",
           operand.type());
  }
  return terms;
}

// With no arrow, the result has the ellipsis and then the letters that appear once, in their order.
Labels result_labels(const std::optional<std::string>& text, const Labels& all, const LabelSizes& sizes) {
  Labels implied;
  for (const auto& [label, size] : sizes) {
    if (label < 0 || std::ranges::count(all, label) == 1) implied.push_back(label);
  }
  if (!text) return implied;
  const Labels given =
      parse_labels(*text, std::ranges::count_if(implied, [](int64_t label) { return label < 0; }));
  for (const int64_t label : given) {
    expect(contains(all, label) && std::ranges::count(given, label) == 1, "the result's '",
           static_cast<char>(label), "' must appear there once, and in some input");
  }
  return given;
}

class Contraction {
 public:
  Contraction(Builder& builder, const std::vector<Term>& terms) : builder_(builder) {
    for (const Term& term : terms) {
      for (size_t axis = 0; axis < term.labels.size(); ++axis) {
        Dim& size = sizes_.try_emplace(term.labels[axis], 1).first->second;
        size = broadcast_size(size, term.value.dim(axis));
      }
    }
  }

  const LabelSizes& sizes() const { return sizes_; }

  // At the full size of its labels, and with each of them once.
  Term prepared(Term term) const {
    term.value = builder_.broadcast(term.value, shape_for(term.labels));
    for (int64_t axis = std::ssize(term.labels) - 1; axis > 0; --axis) {
      const int64_t first = std::ranges::find(term.labels, term.labels[axis]) - term.labels.begin();
      if (first != axis) term = diagonal(term, first, axis);
    }
    return term;
  }

  Term summed(const Term& term, const Labels& needed) const {
    const Extents axes = positions(term, without(term.labels, needed));
    if (axes.empty()) return term;
    return {squeeze(builder_, Expr(builder_, term.value).widened().reduce(Reduction::kSum, axes), axes),
            among(term.labels, needed)};
  }

  // Half types are rounded only by the last product.
  Term product(Term a, Term b, const Labels& needed, bool is_last) const {
    a = summed(a, concatenated(needed, b.labels));
    b = summed(b, concatenated(needed, a.labels));
    const Labels batch = among(among(a.labels, b.labels), needed);
    const Labels inner = without(among(a.labels, b.labels), needed);
    const Labels rows = without(a.labels, b.labels);
    const Labels columns = without(b.labels, a.labels);
    Expr left = matrices(a, batch, rows, inner);
    Expr right = matrices(b, batch, inner, columns);
    if (left.dtype() != right.dtype() || (inner.empty() && !is_last)) {
      left = left.widened();
      right = right.widened();
    }
    const Expr result = inner.empty() ? left * right : matrix_product(left, right, {.unrounded = !is_last});
    const Labels labels = concatenated(concatenated(batch, rows), columns);
    return {result.reshape(shape_for(labels)), labels};
  }

  Value arranged(const Term& term, const Labels& order) const {
    return builder_.transpose(term.value, positions(term, order));
  }

 private:
  static Extents positions(const Term& term, const Labels& labels) {
    Extents axes;
    for (const int64_t label : labels)
      axes.push_back(std::ranges::find(term.labels, label) - term.labels.begin());
    return axes;
  }

  Shape shape_for(const Labels& labels) const {
    Shape shape;
    for (const int64_t label : labels) shape.push_back(sizes_.at(label));
    return shape;
  }

  Term diagonal(Term term, int64_t first, int64_t second) const {
    const Dim size = term.value.dim(first);
    term.labels.erase(term.labels.begin() + second);
    Shape merged = shape_for(term.labels);
    merged[first] = size * size;
    const Value square = builder_.reshape(move_axis(builder_, term.value, second, first + 1), merged);
    return {builder_.gather(square, iota(builder_, size) * size_as(builder_, size + 1), first), term.labels};
  }

  Expr matrices(const Term& term, const Labels& batch, const Labels& rows, const Labels& columns) const {
    const auto count = [&](const Labels& labels) { return element_count(shape_for(labels)); };
    return Expr(builder_, arranged(term, concatenated(concatenated(batch, rows), columns)))
        .reshape({count(batch), count(rows), count(columns)});
  }

  Builder& builder_;
  LabelSizes sizes_;
};

Labels labels_of(std::span<const Term> terms) {
  Labels all;
  for (const Term& term : terms) all = concatenated(std::move(all), term.labels);
  return all;
}

Results einsum(const Node& node) {
  std::string equation = node.text("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::optional<std::string> result_text;
  if (arrow != std::string::npos) result_text = equation.substr(arrow + 2);

  // Matrix products take no narrow integers. Their sums wrap around to the same value in i32.
  const DType dtype = node.input(0).dtype();
  Values operands = node.inputs();
  for (size_t i = 1; i < operands.size(); ++i) expect_type_of_first(node, i);
  // Each product looks at the labels of all later operands.
  node.count_nodes(std::ssize(operands) / 64, std::ssize(operands));
  if (is_integer(dtype) && size_of(dtype) < 4) {
    for (Value& operand : operands) operand = node.builder().convert(operand, DType::kI32);
  }
  const std::vector<Term> terms = parse_terms(equation.substr(0, arrow), operands);
  const Contraction contraction(node.builder(), terms);
  const Labels result = result_labels(result_text, labels_of(terms), contraction.sizes());

  Term total = contraction.prepared(terms.front());
  for (size_t next = 1; next < terms.size(); ++next) {
    const Labels needed = concatenated(result, labels_of(std::span(terms).subspan(next + 1)));
    total = contraction.product(total, contraction.prepared(terms[next]), needed, next + 1 == terms.size());
  }
  return node.builder().convert(contraction.arranged(contraction.summed(total, result), result), dtype);
}

}  // namespace

OperatorTable einsum_operators() { return {{"Einsum", einsum}}; }

}  // namespace dg::onnx

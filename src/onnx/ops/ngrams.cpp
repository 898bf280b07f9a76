#include <algorithm>

#include "ir/ops/indexing.hpp"
#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"

// TfIdfVectorizer, on integer tokens.
namespace dg::onnx {
namespace {

Expr integer_vector(const Node& node, const Extents& values) {
  return node.expr(node.builder().constant(Tensor::from_ints(DType::kI64, {std::ssize(values)}, values)));
}

// (tokens [rows, length], grams [count, n]) -> [count, rows]: how often each occurs with that gap.
Expr occurrences(const Expr& tokens, const Expr& grams, int64_t gap) {
  Builder& builder = tokens.builder();
  const int64_t size = grams.dim(1).constant();
  const Dim starts = max(tokens.dim(1) - (size - 1) * gap, 0);
  std::optional<Expr> matches;
  for (int64_t word = 0; word < size; ++word) {
    const Value found = builder.slice(tokens, 1, min(word * gap, tokens.dim(1) - starts), starts);
    const Expr same = equals(with_trailing_axes({builder, builder.slice(grams, 1, word, 1)}, 1), found);
    matches = matches ? *matches & same : same;
  }
  return matches->to(DType::kF32).reduce(Reduction::kSum, {2}).reshape({grams.dim(0), tokens.dim(0)});
}

// [grams in the pool, rows].
Value pool_frequencies(const Node& node, const Expr& tokens) {
  Builder& builder = node.builder();
  const Extents pool = node.integers("pool_int64s");
  Extents starts = node.integers("ngram_counts");
  starts.push_back(std::ssize(pool));
  expect(starts.size() > 1 && starts.front() >= 0 && std::ranges::is_sorted(starts),
         "ngram_counts must be rising positions in the pool of ", pool.size());
  const int64_t most_skipped = node.integer("max_skip_count");
  expect(most_skipped >= 0, "max_skip_count is ", most_skipped, ", which is negative");

  Values parts;
  for (int64_t size = 1; size < std::ssize(starts); ++size) {
    const Extents words(pool.begin() + starts[size - 1], pool.begin() + starts[size]);
    const Dim count = split_evenly(builder, std::ssize(words), size, "pool entries", "words of a gram");
    Expr total = node.expr(builder.filled({DType::kF32, {count, tokens.dim(0)}}, 0));
    if (count != 0 && size >= node.integer("min_gram_length") && size <= node.integer("max_gram_length")) {
      const Expr grams = integer_vector(node, words).reshape({count, size});
      const int64_t skips = size == 1 ? 0 : most_skipped;
      node.count_nodes(skips, 4 * size);
      for (int64_t gap = 1; gap <= skips + 1; ++gap) total = total + occurrences(tokens, grams, gap);
    }
    parts.push_back(total);
  }
  return builder.concat(parts, 0);
}

Results tf_idf_vectorizer(const Node& node) {
  Builder& builder = node.builder();
  const Expr x = node.expr(0).to(DType::kI64);
  expect(x.rank() == 1 || x.rank() == 2, "the tokens must have rank 1 or 2, but are ", node.input(0).type());
  const Shape batch = axes_of(x.shape(), 0, x.rank() - 1);
  const Extents places = node.integers("ngram_indexes");
  expect(!places.empty() && std::ranges::min(places) >= 0, "ngram_indexes is empty or has a negative value");
  const Dim width = Dim(std::ranges::max(places)) + 1;

  const Value frequencies = pool_frequencies(node, x.reshape({element_count(batch), x.shape().back()}));
  const Value zeros = builder.filled({DType::kF32, {width, element_count(batch)}}, 0);
  const Value counts = builder.add(op::Scatter{op::Scatter::Combine::kAdd},
                                   {zeros, integer_vector(node, places), frequencies});
  Expr y = node.expr(builder.transpose(counts, {1, 0})).reshape(joined(batch, {width}));

  const size_t mode = node.choice("mode", {"TF", "IDF", "TFIDF"});
  const std::vector<double> weights = node.reals("weights", {});
  if (mode == 1) y = minimum(y, 1);
  if (mode == 0 || weights.empty()) return y;
  return y * builder.constant(Tensor::from_floats(DType::kF32, {std::ssize(weights)}, weights));
}

}  // namespace

OperatorTable ngram_operators() { return {{"TfIdfVectorizer", tf_idf_vectorizer}}; }

}  // namespace dg::onnx

#include <absl/strings/match.h>

#include <map>

#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/activation.hpp"
#include "onnx/ops/matrix.hpp"
#include "onnx/ops/quantization.hpp"
#include "onnx/ops/repeat.hpp"

// RNN, GRU and LSTM. The inputs of all time steps are projected by one product before the loop.
namespace dg::onnx {
namespace {

enum Input : uint8_t {
  kX,
  kWeights,
  kRecurrence,
  kBias,
  kLengths,
  kInitialState,
  kPeepholes = 7,
  kWeightScale,
  kRecurrenceScale = 10
};

// x times the transposed weights. With a scale, the weights are centred integers and x is quantised too.
Expr gate_sums(const Expr& x, Value weights, Value scale) {
  if (!scale) return matrix_product(x, weights, {.transposed_b = true});
  const DynamicQuantization steps = quantize_by_range(x);
  const Expr sums = matrix_product(centered(steps.values, steps.zero), weights, {.transposed_b = true});
  return sums.to(DType::kF32) * (steps.scale * scale);
}

struct GateFunction {
  std::string name;
  std::vector<double> parameters;
};

// What a cell sees of one time step.
struct TimeStep {
  const Node& node;
  std::span<const GateFunction> activations;
  Expr projected;           // [batch, gates * hidden], with the input's bias
  std::vector<Expr> state;  // each [batch, hidden]
  Expr recurrence;          // [gates * hidden, hidden]
  Expr bias;                // of the recurrence
  Expr peepholes;
  Value recurrence_scale;  // null unless it is quantised

  // Of `count` gates from `first` on, along that axis.
  Expr gates(const Expr& x, int64_t axis, int64_t first, int64_t count = 1) const {
    const Dim& hidden = recurrence.dim(1);
    return {x.builder(), x.builder().slice(x, axis, first * hidden, count * hidden)};
  }
  Expr recurred(const Expr& hidden, int64_t first, int64_t count) const {
    return gate_sums(hidden, gates(recurrence, 0, first, count), recurrence_scale) +
           gates(bias, 0, first, count);
  }
  Expr activate(size_t which, const Expr& x) const {
    return activation(activations[which].name, x, activations[which].parameters);
  }
  Expr clipped(const Expr& x) const {
    return node.has("clip") ? minimum(maximum(x, -node.real("clip")), node.real("clip")) : x;
  }
};

struct Cell {
  int64_t gates;
  size_t states;
  std::vector<std::string> activations;
  Values (*advance)(const TimeStep& step);
  bool quantized = false;  // the weights are then transposed, and have scales and zero points
};

Values advance_rnn(const TimeStep& step) {
  return {step.activate(0, step.clipped(step.projected + step.recurred(step.state[0], 0, 1)))};
}

Values advance_gru(const TimeStep& step) {
  const Expr& hidden = step.state[0];
  const bool linear_before_reset = step.node.flag("linear_before_reset");
  const Expr recurred = step.recurred(hidden, 0, linear_before_reset ? 3 : 2);
  const auto gate = [&](int64_t which) {
    return step.activate(0,
                         step.clipped(step.gates(step.projected, 1, which) + step.gates(recurred, 1, which)));
  };
  const Expr update = gate(0);
  const Expr reset = gate(1);
  const Expr recalled =
      linear_before_reset ? reset * step.gates(recurred, 1, 2) : step.recurred(reset * hidden, 2, 1);
  const Expr candidate = step.activate(1, step.clipped(step.gates(step.projected, 1, 2) + recalled));
  return {(1 - update) * candidate + update * hidden};
}

Values advance_lstm(const TimeStep& step) {
  enum Gate : uint8_t { kInput, kOutput, kForget, kCandidate };
  const Expr sums = step.projected + step.recurred(step.state[0], 0, 4);
  const auto gate = [&](Gate which, const Expr& seen) {
    Expr sum = step.gates(sums, 1, which);
    if (step.node.has_input(kPeepholes)) sum = sum + step.gates(step.peepholes, 0, which) * seen;
    return step.activate(0, step.clipped(sum));
  };
  const Expr& before = step.state[1];
  const Expr input = gate(kInput, before);
  const Expr forget = step.node.flag("input_forget") ? 1 - input : gate(kForget, before);
  const Expr memory =
      forget * before + input * step.activate(1, step.clipped(step.gates(sums, 1, kCandidate)));
  return {gate(kOutput, memory) * step.activate(2, memory), memory};
}

// The activation of that name, in any case, and how many parameters it takes.
std::pair<std::string, size_t> find_gate_function(const std::string& name) {
  static const std::map<std::string, size_t> known = {
      {"Affine", 2},   {"Elu", 1},        {"HardSigmoid", 2},    {"LeakyRelu", 1},
      {"Relu", 0},     {"ScaledTanh", 2}, {"Sigmoid", 0},        {"Softplus", 0},
      {"Softsign", 0}, {"Tanh", 0},       {"ThresholdedRelu", 1}};
  for (const auto& entry : known) {
    if (absl::EqualsIgnoreCase(entry.first, name)) return entry;
  }
  throw ModelError() << "'" << name << "' is not an activation of recurrent layers";
}

// Those of each direction in turn. An activation takes the next alpha and beta only if it has a use for them.
std::vector<GateFunction> read_activations(const Node& node, const Cell& cell, int64_t directions) {
  std::vector<std::string> names;
  for (int64_t i = 0; i < directions; ++i)
    names.insert(names.end(), cell.activations.begin(), cell.activations.end());
  const size_t needed = names.size();
  names = node.texts("activations", names);
  expect(names.size() >= needed, "activations has ", names.size(), " names, but ", needed, " are needed");
  names.resize(needed);

  std::array lists = {node.reals("activation_alpha", {}), node.reals("activation_beta", {})};
  std::vector<GateFunction> activations;
  for (const std::string& given : names) {
    const auto [name, parameters] = find_gate_function(given);
    activations.push_back({name});
    for (size_t i = 0; i < parameters && !lists[i].empty(); ++i) {
      activations.back().parameters.push_back(lists[i].front());
      lists[i].erase(lists[i].begin());
    }
  }
  return activations;
}

class Layer {
 public:
  Layer(const Node& node, const Cell& cell)
      : node_(node),
        builder_(node.builder()),
        cell_(cell),
        direction_(static_cast<Direction>(node.choice("direction", {"forward", "reverse", "bidirectional"}))),
        directions_(direction_ == Direction::kBoth ? 2 : 1),
        activations_(read_activations(node, cell, directions_)),
        x_(ranked_input(kX)),
        hidden_(node.has("hidden_size") ? Dim(node.integer("hidden_size"))
                                        : ranked_input(kRecurrence).dim(cell.quantized ? 1 : 2)) {}

  // Y, and then each final state.
  Values outputs() const {
    const std::vector<Values> passes = run_passes();
    const auto collected = [&](size_t result, int64_t axis) {
      Values parts;
      for (const Values& results : passes) parts.push_back(results[result]);
      const Value all = builder_.convert(stack(builder_, parts, axis), node_.input(kX).dtype());
      return batch_first() ? move_axis(builder_, all, axis + 1, 0) : all;
    };
    Values outputs = {collected(cell_.states, 1)};
    for (size_t state = 0; state < cell_.states; ++state) outputs.push_back(collected(state, 0));
    return outputs;
  }

 private:
  enum class Direction : uint8_t { kForward, kReverse, kBoth };

  bool batch_first() const { return node_.flag("layout"); }
  const Dim& length() const { return x_.dim(0); }

  // An input of rank 3, with the batch, if it has one, on axis 1.
  Expr ranked_input(size_t position) const {
    const Expr x = node_.expr(position).widened();
    expect(x.rank() == 3, "input ", position, " must have rank 3, but is ", node_.input(position).type());
    const bool swapped = batch_first() && position != kRecurrence;
    return swapped ? node_.expr(builder_.transpose(x, {1, 0, 2})) : x;
  }

  // One direction's part of an input, or zeros if that is left out.
  Expr part(size_t position, int64_t direction, const Shape& shape) const {
    if (!node_.has_input(position)) return node_.expr(builder_.filled({x_.dtype(), shape}, 0));
    const bool is_state = position >= kInitialState && position < kPeepholes;
    const Expr all = is_state ? ranked_input(position) : node_.expr(position).widened();
    const Shape expected = joined({directions_}, shape);
    expect(all.rank() == std::ssize(expected), "input ", position, " is ", all.value().type(), ", but ",
           expected, " is needed");
    for (int64_t axis = 0; axis < all.rank(); ++axis) {
      builder_.require(equal(all.dim(axis), expected[axis]), "input {} has size {} where {} is needed",
                       {static_cast<int64_t>(position), all.dim(axis), expected[axis]});
    }
    return node_.expr(builder_.slice(all, 0, direction, 1)).reshape(shape);
  }

  // One direction's scale or zero point, for all gates or for each.
  Expr quantization_part(size_t position, int64_t direction) const {
    return part(position, direction,
                node_.input(position).rank() == 1 ? Shape{} : Shape{cell_.gates * hidden_});
  }

  // One direction's weights as [gates * hidden, depth], and their scale, which is null for floats.
  std::pair<Value, Value> weights(size_t position, size_t scale, int64_t direction, const Dim& depth) const {
    const Dim width = cell_.gates * hidden_;
    if (!cell_.quantized) return {part(position, direction, {width, depth}), {}};
    expect(node_.has_input(position), "input ", position, " is missing");
    const Expr steps =
        centered(part(position, direction, {depth, width}), quantization_part(scale + 1, direction));
    return {builder_.transpose(steps, {1, 0}), quantization_part(scale, direction)};
  }

  Expr sequence_lengths() const {
    if (!node_.has_input(kLengths)) return size_as(builder_, length());
    return node_.expr(kLengths).to(DType::kI64).reshape({x_.dim(1), 1});
  }

  bool is_reversed(int64_t direction) const { return direction_ == Direction::kReverse || direction == 1; }

  // What stays the same in all time steps.
  Values invariants(int64_t direction) const {
    const Dim width = cell_.gates * hidden_;
    const Expr biases = part(kBias, direction, {2 * width});
    const auto [input_weights, input_scale] = weights(kWeights, kWeightScale, direction, x_.dim(2));
    const auto [recurrence, recurrence_scale] = weights(kRecurrence, kRecurrenceScale, direction, hidden_);
    const Expr projected = gate_sums(x_, input_weights, input_scale) + builder_.slice(biases, 0, 0, width);
    Values all = {projected, recurrence, builder_.slice(biases, 0, width, width),
                  part(kPeepholes, direction, {3 * hidden_}), sequence_lengths()};
    if (recurrence_scale) all.push_back(recurrence_scale);
    return all;
  }

  // The share of one direction.
  Values own(std::span<const Value> all, int64_t direction) const {
    const size_t each = all.size() / directions_;
    return {all.begin() + direction * each, all.begin() + (direction + 1) * each};
  }

  // For each direction the final states, and then the hidden state of every time step. They share one loop.
  std::vector<Values> run_passes() const {
    Values states, invariant;
    for (int64_t direction = 0; direction < directions_; ++direction) {
      invariant = followed_by(invariant, invariants(direction));
      for (size_t i = 0; i < cell_.states; ++i)
        states.push_back(part(kInitialState + i, direction, {x_.dim(1), hidden_}));
    }
    const auto step = [&](const Expr& iteration, const Values& values) {
      Values next, items;
      for (int64_t direction = 0; direction < directions_; ++direction) {
        const Expr time =
            is_reversed(direction) ? size_as(iteration.builder(), length() - 1) - iteration : iteration;
        next =
            followed_by(next, advance(time,
                                      followed_by(own(std::span(values).first(states.size()), direction),
                                                  own(std::span(values).subspan(states.size()), direction)),
                                      direction));
        items.push_back(next.back());
        next.pop_back();
      }
      return followed_by(next, items);
    };
    const Values results = repeat(builder_, length(), states, invariant, step);
    std::vector<Values> passes;
    for (int64_t direction = 0; direction < directions_; ++direction) {
      Values& pass = passes.emplace_back(own(std::span(results).first(states.size()), direction));
      for (Value& state : pass)
        state = node_.has_input(kLengths) ? where(sequence_lengths() > 0, state, 0).value() : state;
      const Value items = results[states.size() + direction];
      pass.push_back(is_reversed(direction) ? builder_.slice(items, 0, length() - 1, length(), -1) : items);
    }
    return passes;
  }

  Values advance(const Expr& time, const Values& values, int64_t direction) const {
    Builder& builder = time.builder();
    const auto invariant = [&](size_t position) { return Expr(builder, values[cell_.states + position]); };
    TimeStep step = {.node = node_,
                     .activations = std::span(activations_).subspan(direction * cell_.activations.size()),
                     .projected = {builder, builder.gather(invariant(0), time)},
                     .recurrence = invariant(1),
                     .bias = invariant(2),
                     .peepholes = invariant(3)};
    if (cell_.quantized) step.recurrence_scale = invariant(5);
    for (size_t i = 0; i < cell_.states; ++i) step.state.emplace_back(builder, values[i]);

    Values next = cell_.advance(step);
    next.push_back(next.front());
    if (!node_.has_input(kLengths)) return next;
    // Beyond its length a sequence keeps its state, and gives zeros.
    const Expr running = time < invariant(4);
    for (size_t i = 0; i < cell_.states; ++i) next[i] = where(running, next[i], values[i]);
    next.back() = where(running, next.back(), 0);
    return next;
  }

  const Node& node_;
  Builder& builder_;
  const Cell& cell_;
  Direction direction_;
  int64_t directions_;
  std::vector<GateFunction> activations_;
  Expr x_;
  Dim hidden_;
};

Results rnn(const Node& node) { return Layer(node, {1, 1, {"Tanh"}, advance_rnn}).outputs(); }
Results gru(const Node& node) { return Layer(node, {3, 1, {"Sigmoid", "Tanh"}, advance_gru}).outputs(); }
template <bool kQuantized>
Results lstm(const Node& node) {
  return Layer(node, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, advance_lstm, kQuantized}).outputs();
}

}  // namespace

OperatorTable recurrent_operators() {
  return {
      {"GRU", gru},
      {"LSTM", lstm<false>},
      {"RNN", rnn},
      {"com.microsoft.DynamicQuantizeLSTM", lstm<true>,
       Accepted{12, "activation_alpha activation_beta activations clip direction hidden_size input_forget"}}};
}

}  // namespace dg::onnx

#include "passes/mixed_precision.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "base/log.hpp"
#include "base/text.hpp"
#include "base/threads.hpp"
#include "ir/builder.hpp"
#include "ir/edit.hpp"
#include "ir/known_values.hpp"
#include "ir/ops/contraction.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/sources.hpp"
#include "passes/rules/queries.hpp"

namespace dg {
namespace {

// What the users of an f32 value need of it, from least to most.
enum class Need : uint8_t {
  kHalf,    // they round it before they compute with it
  kEither,  // they compute in f32, but only towards a value that is rounded
  kFull,    // it reaches an output, a comparison, an exponential or the like
};

enum class Role : uint8_t {
  kContraction,
  kMovement,    // it works in a half type as well as in f32
  kArithmetic,  // it computes in f32, and does not magnify a rounding of its operands
  kExact,
};

using Constants = std::unordered_map<Value, Tensor>;

bool tests_sign(const Instruction& test) {
  return rules::is_function(test.result(), Fn::kLess) && uniform_value(test.inputs[1]) == 0;
}

// Tensor::converted goes through double, which for all of a network's weights takes too long.
Tensor rounded(const Tensor& weights, DType half) {
  Tensor result(half, weights.extents());
  parallel_for(weights.count(), 1, [&](int64_t first, int64_t end) {
    std::transform(weights.data<float>() + first, weights.data<float>() + end,
                   result.data<uint16_t>() + first, half == DType::kF16 ? float_to_f16 : float_to_bf16);
  });
  return result;
}

class Narrower {
 public:
  // `constants` are the parameters that the enclosing module gives a constant.
  Narrower(Module& module, const PassOptions& options, Constants constants)
      : module_(module),
        options_(options),
        half_(*options.half),
        constants_(std::move(constants)),
        builder_(module, Builder::OnImpossible::kCheckAtRunTime),
        users_(find_users(module)) {}

  void run() {
    std::vector<Instruction*> instructions;
    for (const auto& instruction : module_.instructions) {
      instructions.push_back(instruction.get());
      if (const auto* constant = instruction->as<op::Constant>())
        constants_[instruction->result()] = constant->value;
      roles_[instruction.get()] = role_of(*instruction);
      note_ends_of_epilogues(*instruction);
      if (instruction->op.form() != Form::kStructure) continue;
      for (Module& body : instruction->modules)
        Narrower(body, options_, constants_for(*instruction, body)).run();
    }
    for (const Value& output : module_.outputs) needs_[output] = Need::kFull;
    std::for_each(instructions.rbegin(), instructions.rend(), [&](Instruction* user) { note_needs(*user); });
    for (Instruction* instruction : instructions) rewrite(*instruction);
    tidy(module_);
  }

 private:
  Constants constants_for(const Instruction& parent, const Module& body) const {
    // A loop's body takes the iteration first, and its carried values change.
    const auto* loop = parent.as<op::Loop>();
    Constants inner;
    for (size_t i = loop != nullptr ? loop->carried : 0; i < parent.inputs.size(); ++i) {
      const auto found = constants_.find(parent.inputs[i]);
      if (found != constants_.end()) inner[body.parameters[i + (loop != nullptr ? 1 : 0)]] = found->second;
    }
    return inner;
  }

  bool is_kept(const Instruction& instruction) const {
    return std::ranges::any_of(instruction.origins, [&](const Origin& origin) {
      return std::ranges::any_of(options_.keep_fp32, [&](const std::string& pattern) {
        return pattern == origin.name || fnmatch(pattern.c_str(), origin.name.c_str(), 0) == 0;
      });
    });
  }

  bool has_weights_in_range(const Instruction& instruction) const {
    for (const Value& operand : std::span(instruction.inputs).first(2)) {
      const auto found = constants_.find(operand);
      if (found == constants_.end() || can_hold(half_, found->second)) continue;
      log(LogLevel::kInfo, cat(instruction.place(), " stays in f32: ", half_, " cannot hold its weights"));
      return false;
    }
    return true;
  }

  Role role_of(const Instruction& instruction) const {
    if (instruction.types.size() != 1 || instruction.types[0].dtype != DType::kF32 || is_kept(instruction)) {
      return Role::kExact;
    }
    const Precision precision = instruction.traits().precision;
    if (precision == Precision::kSensitive) return Role::kExact;
    if (instruction.op.form() != Form::kContraction)
      return precision == Precision::kMoves ? Role::kMovement : Role::kArithmetic;
    return instruction.inputs[0].dtype() == DType::kF32 && has_weights_in_range(instruction)
               ? Role::kContraction
               : Role::kExact;
  }

  // Of each of its inputs.
  std::vector<Need> needs_of(const Instruction& user) {
    const Role role = roles_.at(&user);
    std::vector<Need> needs(user.inputs.size(), Need::kFull);
    if (role == Role::kExact) {
      // A leaky ReLU chooses by the sign between two values that meet at 0.
      if (user.types.size() == 1 && tests_sign(user) && users_[user.result()].size() == 1) {
        const Instruction* choice = users_[user.result()][0];
        if (choice != nullptr && rules::is_function(choice->result(), Fn::kWhere) &&
            choice->inputs[2] == user.inputs[0] && rules::is_function(choice->inputs[1], Fn::kMul) &&
            std::ranges::count(choice->inputs[1].instruction->inputs, user.inputs[0]) > 0) {
          needs[0] = Need::kEither;
        }
      }
      return needs;
    }
    const Need result = needs_[user.result()];
    const Traits traits = user.traits();
    for (size_t i = 0; i < needs.size(); ++i) {
      if (traits.reads[i].sensitive) continue;
      needs[i] = role == Role::kMovement     ? result
                 : role == Role::kArithmetic ? std::max(result, Need::kEither)
                                             : Need::kHalf;
    }
    return needs;
  }

  void note_needs(const Instruction& user) {
    const std::vector<Need>& needs = input_needs_[&user] = needs_of(user);
    for (size_t i = 0; i < user.inputs.size(); ++i) {
      needs_[user.inputs[i]] = std::max(needs_[user.inputs[i]], needs[i]);
      if (needs[i] == Need::kHalf) read_as_half_.insert(user.inputs[i]);
    }
  }

  // An epilogue ends, and its value is stored, where it meets another layer's or anything but elementwise
  // work.
  void note_ends_of_epilogues(const Instruction& user) {
    std::unordered_set<const Instruction*> layers;
    for (const Value& input : user.inputs) {
      if (const auto found = layers_.find(input); found != layers_.end()) layers.insert(found->second);
    }
    const bool goes_on = rules::is_elementwise(user);
    for (const Value& input : user.inputs) {
      if (layers_.contains(input) && (!goes_on || layers.size() > 1)) read_as_half_.insert(input);
    }
    if (roles_.at(&user) == Role::kContraction || (goes_on && layers.size() > 1)) {
      layers_[user.result()] = &user;
    } else if (goes_on && layers.size() == 1) {
      layers_[user.result()] = *layers.begin();
    }
  }

  // What is about to be rounded can do with cheaper functions.
  void approximate(Instruction& instruction) {
    const auto* pointwise = instruction.as<op::Pointwise>();
    if (pointwise == nullptr || needs_[instruction.result()] == Need::kFull) return;
    const Fn fn = pointwise->fn;
    if (fn == Fn::kErf || fn == Fn::kSigmoid || fn == Fn::kTanh) instruction.op = op::Pointwise{fn, true};
    if (fn != Fn::kDiv || instruction.inputs[1].rank() != 0) return;
    const auto reciprocal = static_cast<float>(1 / uniform_value(instruction.inputs[1]).value_or(0));
    if (!std::isnormal(reciprocal)) return;
    instruction.op = op::Pointwise{Fn::kMul};
    instruction.inputs[1] = builder_.scalar(DType::kF32, reciprocal);
  }

  // The type of a value before this pass.
  bool was_f32(Value value) const { return value.dtype() == DType::kF32 || narrowed_.contains(value); }

  bool works_in_half(const Instruction& instruction) {
    const Role role = roles_.at(&instruction);
    if (role != Role::kMovement) return role == Role::kContraction;
    const Need need = needs_[instruction.result()];
    // Moving what is already rounded loses nothing.
    return need == Need::kHalf ||
           (need == Need::kEither && std::ranges::none_of(instruction.inputs, [](Value input) {
              return input.dtype() == DType::kF32;
            }));
  }

  void rewrite(Instruction& instruction) {
    const bool in_half = works_in_half(instruction);
    builder_.origins = instruction.origins;
    for (size_t i = 0; i < instruction.inputs.size(); ++i) {
      Value& input = instruction.inputs[i];
      if (was_f32(input))
        input = in_half && input_needs_[&instruction][i] != Need::kFull ? as_half(input) : as_f32(input);
    }
    if (options_.fast_math && roles_.at(&instruction) == Role::kArithmetic) approximate(instruction);
    if (!in_half) return;
    if (const auto* conv = instruction.as<op::Conv>(); conv != nullptr && conv->groups == 1)
      pad_channels(instruction);
    if (needs_[instruction.result()] == Need::kFull) {
      instruction.op = instruction.op.with_flag("widen", true);
    } else {
      narrowed_.insert(instruction.result());
    }
    instruction.infer();
  }

  Value as_half(Value value) {
    if (narrowed_.contains(value)) return value;
    Value& half = halves_[value];
    const auto constant = constants_.find(value);
    if (!half)
      half = constant != constants_.end() ? builder_.constant(rounded(constant->second, half_))
                                          : builder_.convert(value, half_);
    return half;
  }

  // A computed value that is rounded anyway is stored only so, rather than in both types.
  Value as_f32(Value value) {
    const bool only_half = roles_.at(value.instruction) == Role::kArithmetic &&
                           read_as_half_.contains(value) && needs_[value] != Need::kFull;
    if (!narrowed_.contains(value) && !only_half) return value;
    Value& widened = widened_[value];
    if (!widened) widened = builder_.convert(as_half(value), DType::kF32);
    return widened;
  }

  // An image's three channels get a fourth of zeros, so that a pixel can be read at once.
  void pad_channels(Instruction& conv) {
    const Dim channels = conv.inputs[0].shape().back();
    if (!channels.is_constant() || channels.constant() < 1 || channels.constant() >= 8 ||
        channels.constant() % 2 == 0)
      return;
    for (Value& operand : std::span(conv.inputs).first(2)) {
      Shape zeros = operand.shape();
      zeros.back() = 1;
      const bool is_constant = operand.as<op::Constant>() != nullptr;
      operand = builder_.concat({operand, builder_.filled({half_, zeros}, 0)}, operand.rank() - 1);
      if (is_constant) operand = builder_.constant(*constant_of(operand, operand.count().constant()));
    }
  }

  Module& module_;
  const PassOptions& options_;
  DType half_;
  Constants constants_;
  Builder builder_;
  Users users_;
  std::unordered_map<const Instruction*, Role> roles_;
  std::unordered_map<Value, Need> needs_;
  std::unordered_map<const Instruction*, std::vector<Need>> input_needs_;
  std::unordered_map<Value, const Instruction*> layers_;  // of the values in epilogues
  std::unordered_set<Value> read_as_half_;
  std::unordered_set<Value> narrowed_;  // results whose type is now the half one
  std::unordered_map<Value, Value> halves_, widened_;
};

}  // namespace

bool can_hold(DType half, const Tensor& weights) {
  // Magnitudes are ordered as their bits are.
  constexpr uint32_t kInfinity = 0x7f800000;
  float largest = 0;
  std::mutex turn;
  parallel_for(weights.count(), 1, [&](int64_t first, int64_t end) {
    uint32_t most = 0;
    for (const uint32_t bits : std::span(weights.data<uint32_t>() + first, end - first)) {
      const uint32_t magnitude = bits & 0x7fffffff;
      most = std::max(most, magnitude < kInfinity ? magnitude : 0);
    }
    const std::scoped_lock lock(turn);
    largest = std::max(largest, std::bit_cast<float>(most));
  });
  if (half == DType::kBF16) return std::isfinite(bf16_to_float(float_to_bf16(largest)));
  return std::isfinite(f16_to_float(float_to_f16(largest))) && (largest == 0 || largest >= 0x1p-14F);
}

void use_mixed_precision(Module& module, const PassOptions& options) {
  if (options.half) Narrower(module, options, {}).run();
}

}  // namespace dg

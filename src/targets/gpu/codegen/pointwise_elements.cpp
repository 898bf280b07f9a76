#include <cmath>

#include "ir/known_values.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/pointwise.hpp"
#include "targets/gpu/codegen/element_writer.hpp"

// Elements that come from the same element of each operand.
namespace dg::gpu {
namespace {

bool is_f32_function(Value value, Fn fn) {
  const auto* pointwise = value.as<op::Pointwise>();
  return pointwise != nullptr && pointwise->fn == fn && value.dtype() == DType::kF32;
}

// With this second operand, it cannot show which of two zeros an extreme takes.
bool is_plain_limit(Value extreme) {
  const std::optional<double> limit = uniform_value(extreme.input(1));
  return limit && !std::isnan(*limit) &&
         (*limit != 0 || std::signbit(*limit) == is_f32_function(extreme, Fn::kMin));
}

std::string function_name(Value value) {
  const auto* pointwise = value.as<op::Pointwise>();
  if (pointwise == nullptr)
    return instance(value.as<op::Convert>() != nullptr ? "convert" : "bit_cast", {value.dtype()});
  const Fn fn = pointwise->fn;
  if (pointwise->approximate && value.dtype() == DType::kF32 &&
      (fn == Fn::kErf || fn == Fn::kSigmoid || fn == Fn::kTanh))
    return cat("approximate::", name_of(fn));
  if ((is_f32_function(value, Fn::kMax) || is_f32_function(value, Fn::kMin)) && is_plain_limit(value))
    return instance("fn::clip", {fn == Fn::kMax});
  return cat(fn >= Fn::kNot && fn <= Fn::kXor ? "fn::bit_" : "fn::", name_of(fn));
}

}  // namespace

std::vector<Names> ElementWriter::operands_by_lane(const Values& inputs, const Lanes& lanes) {
  std::vector<Names> operands(lanes.size());
  for (const Value& input : inputs) {
    const Names names = elements(input, input.rank() == 0 ? Lanes(lanes.size()) : lanes);
    for (size_t lane = 0; lane < lanes.size(); ++lane) operands[lane].push_back(names[lane]);
  }
  return operands;
}

std::optional<Names> ElementWriter::packed_codes(const Value& value, const Lanes& lanes) {
  constexpr size_t kPacked = 4;
  const DType dtype = value.dtype();
  const Value x = value.input(0);
  const bool rounds = dtype == DType::kF8
                          ? x.dtype() == DType::kF32
                          : (dtype == DType::kI8 || dtype == DType::kU8) && is_f32_function(x, Fn::kRound);
  if (value.as<op::Convert>() == nullptr || !rounds || lanes.size() % kPacked != 0) return std::nullopt;
  kernel().include("kernels/codes.hpp");
  const Names steps = elements(dtype == DType::kF8 ? x : x.input(0), lanes);
  Names codes;
  for (auto first = steps.begin(); first != steps.end(); first += kPacked) {
    const Code word = let("auto", call("round_to_codes", {dtype}, Terms(first, first + kPacked)));
    std::ranges::move(elements_of_vector(word, kPacked), std::back_inserter(codes));
  }
  return codes;
}

Names ElementWriter::pointwise_elements(const Value& value, const Lanes& lanes) {
  if (std::optional<Names> codes = packed_codes(value, lanes)) return std::move(*codes);
  const Instruction& instruction = *value.instruction;
  const bool contracts = is_f32_function(value, Fn::kAdd) && value.as<op::Pointwise>()->approximate &&
                         is_f32_function(value.input(0), Fn::kMul);
  const bool divides_row =
      !pinned.empty() && is_f32_function(value, Fn::kDiv) && value.input(1).as<op::Broadcast>() != nullptr;
  const std::string function = contracts     ? "math::fma"
                               : divides_row ? "fn::div_by_shared"
                                             : function_name(value);
  const Values inputs = contracts ? Values{value.input(0).input(0), value.input(0).input(1), value.input(1)}
                                  : instruction.inputs;
  const bool may_divide_by_zero = can_fault(instruction);
  Names results;
  for (Names& own : operands_by_lane(inputs, lanes)) {
    if (divides_row && divisors.contains(own[1])) own[1] = divisors.at(own[1]);
    if (may_divide_by_zero) {
      const size_t slot = kernel().plan().fault_slot(instruction, 0, FaultSite::Kind::kDivision, 0);
      own[1] = call("fn::nonzero_divisor", {own[1], kernel().table(slot)});
    }
    results.push_back(let(type_name(value.dtype()), call(function, terms(own))));
  }
  return results;
}

}  // namespace dg::gpu

#pragma once

#include "passes/rule.hpp"

// The built-in rules by topic. docs/passes.md gives each with its conditions.
namespace dg::rules {

using match::anything;
using match::apply;
using match::Capture;
using match::Match;
using match::of;

Rules folding();
Rules algebra();
Rules movement();
Rules indexing();
Rules control();
Rules loops();

Rules layout();
Rules unit_transposes();
Rules contraction();
Rules attention();
Rules merged_products();
Rules experts();
Rules cells();
Rules quantized();
Rules stored_codes();
Rules float8_operands();
Rules requantization();
Rules packed_weights();
Rules folded_strides();

Rules limit();
Rules masks();
Rules selection();
Rules gather_early();
Rules threshold();
Rules siblings();

}  // namespace dg::rules

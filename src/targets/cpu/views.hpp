#pragma once

#include <memory>

#include "targets/cpu/reader.hpp"

// Readers that only move elements: transpose, broadcast, slice, gather and concat.
namespace dg::cpu {

bool is_view(const Instruction& instruction);
std::unique_ptr<Reader> make_view(const Instruction& instruction, const Frame& frame);

}  // namespace dg::cpu

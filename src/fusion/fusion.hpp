#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "ir/layout.hpp"
#include "ir/module.hpp"

// Cuts a module into fusions, each of which a target runs as one kernel. See docs/fusion.md.
namespace dg {

// What a target can do in one kernel, and what that costs.
class FusionCosts {
 public:
  // How much of the work around a reduction shares its kernel.
  enum class RowFit : uint8_t {
    kInput,     // only what lies behind its input
    kOnePass,   // also what is done with its result
    kAnyPasses  // also further reductions, and work on whole rows that needs their results
  };

  virtual ~FusionCosts() = default;

  // Whether any one element of the result can be computed where it is needed.
  virtual bool inlines(const Instruction& instruction) const = 0;
  // Whether an input that the primitive reads element by element can be computed as it is read.
  virtual bool streams(const Instruction& instruction, size_t position) const = 0;
  virtual RowFit fit_of(const Instruction& reduction) const = 0;
  virtual bool takes_epilogue(const Instruction& contraction) const = 0;
  // Whether a contraction can read that operand, or write its result, in such a layout.
  virtual bool reads_in_place(const Instruction& contraction, size_t position,
                              const Layout& layout) const = 0;
  virtual bool writes_in_place(const Instruction& contraction, const Layout& layout) const = 0;
  // Whether a contraction takes the `dequantize` that gives its weights into its fusion.
  virtual bool reads_packed(const Instruction& /*contraction*/) const { return false; }
  // Whether the kernel of that instruction may write an output where it belongs, as loops and rows do.
  virtual bool writes_outputs(const Instruction& /*hero*/) const { return false; }
  // Whether one kernel can serve several such instructions.
  virtual bool takes_siblings(const Instruction& /*hero*/) const { return false; }

  // Computing this many elements costs no more than a launch. With 0, loops never share one.
  int64_t launch_elements = 0;
  // A thread computes this many neighbours, which share whatever is broadcast along the last axis.
  int64_t lanes = 1;
  // Memory is the limit, so a short chain on one stored tensor is as cheap to repeat as to load.
  bool arithmetic_is_free = false;
  // An output, or an operand that is updated in place, must be the result of a fusion and of no other use.
  bool needs_own_copies = false;
};

struct FusionOptions {
  bool inlining = true;
  bool epilogues = true;
  bool rows = true;
  bool shared_launches = true;
  bool siblings = true;

  // The names in DISABLE_PASSES that concern fusion.
  static constexpr std::array<std::string_view, 4> kNames = {"fuse_residual", "fuse_activation", "fuse_rows",
                                                             "share_launches"};
  static FusionOptions from(const std::vector<std::string>& disabled, bool stores_everything);
};

// Afterwards all that computes is in a fusion. Beside those stand only parameters, checks, `if`s, `loop`s,
// a `read_size` that cannot stream its input, and the constants and reshapes that these or the outputs take.
// The only user of a body's first parameter is a `read_size`.
void fuse(Module& module, const FusionCosts& costs, const FusionOptions& options = {});

}  // namespace dg

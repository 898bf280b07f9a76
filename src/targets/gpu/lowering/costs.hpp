#pragma once

#include "fusion/fusion.hpp"
#include "targets/gpu/device/compiler.hpp"

namespace dg::gpu {

class GpuCosts final : public FusionCosts {
 public:
  explicit GpuCosts(const Architecture& architecture);

  bool inlines(const Instruction& instruction) const override;
  bool streams(const Instruction& /*instruction*/, size_t /*position*/) const override { return true; }
  RowFit fit_of(const Instruction& reduction) const override;
  bool takes_epilogue(const Instruction& contraction) const override;
  bool reads_in_place(const Instruction& contraction, size_t position, const Layout& layout) const override;
  bool writes_in_place(const Instruction& contraction, const Layout& layout) const override;
  bool reads_packed(const Instruction& contraction) const override;
  bool writes_outputs(const Instruction& hero) const override;
  bool takes_siblings(const Instruction& hero) const override;

 private:
  int wave_size_;
};

}  // namespace dg::gpu

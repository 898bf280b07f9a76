#include "targets/cpu/attention.hpp"

#include <algorithm>

#include "ir/builder.hpp"
#include "ir/edit.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/movement.hpp"

namespace dg::cpu {

void dissolve_attentions(Module& module) {
  Builder builder(module, Builder::OnImpossible::kCheckAtRunTime);
  const size_t count = module.instructions.size();
  for (size_t i = 0; i < count; ++i) {
    Instruction& instruction = *module.instructions[i];
    if (instruction.as<op::Attention>() == nullptr) {
      std::ranges::for_each(instruction.modules, dissolve_attentions);
      continue;
    }
    // It becomes a reshape of its replacement, and so keeps its users.
    builder.origins = instruction.origins;
    instruction.inputs = {op::dissolve_attention(builder, instruction, instruction.inputs)};
    instruction.op = op::Reshape{instruction.types[0].shape};
    instruction.modules.clear();
  }
  if (module.instructions.size() > count) reorder(module);
}

}  // namespace dg::cpu

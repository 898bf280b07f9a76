#include "engine/targets.hpp"

#include "base/error.hpp"
#include "targets/cpu/cpu_target.hpp"
#include "targets/ref/ref_target.hpp"

namespace dg {

ChosenTarget open_target(const std::string& name) {
  if (name == "cpu" || (name == "auto" && cpu::available()))
    return {.name = "cpu", .backend = "cpu", .target = cpu::make_target()};
  if (name == "ref" || name == "auto") return {.name = "ref", .backend = "ref", .target = make_ref_target()};
  throw InputError() << "there is no target '" << name << "'; the targets are auto, cpu and ref";
}

}  // namespace dg

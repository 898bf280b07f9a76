#include "verify/output_pairs.hpp"

#include "base/text.hpp"

namespace dg {

OutputPairs::OutputPairs(const std::vector<Port>& ports, const PortValues& given, const PortValues& wanted) {
  if (given.size() != wanted.size()) {
    mismatches = {cat("there are ", given.size(), " outputs, but ", wanted.size(), " were expected")};
    return;
  }
  const auto add = [&](std::string name, const Tensor& ours, const Tensor& theirs) {
    names.push_back(std::move(name));
    actual.push_back(ours);
    expected.push_back(theirs);
  };
  for (size_t i = 0; i < given.size(); ++i) {
    const std::string& name = ports[i].name;
    if (kind_text(given[i]) != kind_text(wanted[i])) {
      mismatches.push_back(
          cat(name, ": ", kind_text(given[i]), ", but ", kind_text(wanted[i]), " was expected"));
    } else if (const auto* tensor = std::get_if<Tensor>(&given[i])) {
      add(name, *tensor, std::get<Tensor>(wanted[i]));
    } else if (const auto* elements = std::get_if<Sequence>(&given[i])) {
      for (size_t k = 0; k < elements->size(); ++k)
        add(cat(name, '[', k, ']'), (*elements)[k], std::get<Sequence>(wanted[i])[k]);
    }
  }
}

std::string kind_text(const PortValue& value) {
  if (const auto* elements = std::get_if<Sequence>(&value)) return cat("a sequence of ", elements->size());
  return is_absent(value) ? "an empty optional" : "a tensor";
}

}  // namespace dg

#include "verify/debug/locate.hpp"

#include <algorithm>

#include "base/protected_files.hpp"
#include "verify/debug/remedies.hpp"

namespace dg {
namespace {

namespace fs = std::filesystem;

// A part that fails.
struct Failure {
  Part part;
  PartOutcome outcome;

  size_t node() const { return outcome.wrong ? outcome.wrong->node : part.range.last; }
};

// People count from 1.
std::string range_text(const NodeRange& range) {
  return range.first == range.last ? cat("node ", range.last + 1)
                                   : cat("nodes ", range.first + 1, " to ", range.last + 1);
}

class Search {
 public:
  Search(const PartChecker& checker, std::ostream& out)
      : checker_(checker), nodes_(checker.nodes()), out_(out) {}

  // Prints a line about it, and keeps it if it fails.
  bool fails(const Part& part, bool with_detail = false) {
    PartOutcome outcome = checker_.check(part);
    const bool failed = outcome.failed;
    const bool skipped = !failed && !outcome.detail.empty();
    out_ << (failed    ? "  DIFFERS "
             : skipped ? "  skipped "
                       : "  ok      ")
         << range_text(part.range) << ", " << (part.range.first < part.range.last ? "up to " : "")
         << nodes_[part.range.last].place() << (part.only ? ", with one output" : "")
         << (skipped || (failed && with_detail) ? ": " + outcome.detail : "") << '\n'
         << std::flush;
    if (failed) failure_ = {part, std::move(outcome)};
    return failed;
  }

  // The last part that failed.
  const Failure& failure() const { return failure_; }

  // False if even the whole model agrees with the reference.
  bool find_shortest_beginning() {
    if (nodes_.size() == 0 || !fails({{0, nodes_.size() - 1}})) {
      out_ << "No node differs from this reference.\n";
      return false;
    }
    first_failing(nodes_.size(), [&](size_t last) { return fails({{0, last}}); });
    return true;
  }

  // Feeds in the reference's values as late as still leaves the fault, and drops what is beside the point.
  void shrink() {
    const size_t last = failure_.part.range.last;
    first_failing(last + 1, [&](size_t before) { return fails({{last - before, last}}); });
    const NodeRange range = failure_.part.range;
    if (range.first < range.last && failure_.outcome.wrong) fails({range, failure_.outcome.wrong->name});
  }

 private:
  const PartChecker& checker_;
  const NodeList& nodes_;
  std::ostream& out_;
  Failure failure_;
};

// Where the steps of the whole program point, which spares the search.
struct Suspect {
  size_t node = 0;
  NodeRange range;
  std::string finding;
  std::string cause;
  std::vector<size_t> to_keep_in_fp32;
};

std::optional<Suspect> suspect_of(const NodeList& nodes, const StepInfo& varying) {
  std::vector<size_t> positions;
  for (const Origin& origin : varying.origins) {
    if (const std::optional<size_t> position = nodes.position_of(origin)) positions.push_back(*position);
  }
  if (positions.empty()) return std::nullopt;
  const auto [first, last] = std::ranges::minmax(positions);
  return Suspect{
      positions[0], {first, last}, "its kernel is the first whose results vary between runs", "a race"};
}

Suspect suspect_of(const Overflow& overflow) {
  return {overflow.result.node,
          {overflow.nodes.front(), overflow.nodes.back()},
          cat("the first overflow: '", overflow.result.name, "' reaches ", overflow.magnitude,
              ", and f16 ends at 65504"),
          "an fp16 overflow",
          overflow.nodes};
}

std::optional<Suspect> find_suspect(const PartChecker& checker, const std::optional<Variation>& variation) {
  if (variation && variation->step) return suspect_of(checker.nodes(), *variation->step);
  if (checker.program().recipe().passes.half != DType::kF16) return std::nullopt;
  const std::optional<Overflow> overflow = first_overflow(checker);
  return overflow ? std::optional(suspect_of(*overflow)) : std::nullopt;
}

void print_node(const PartChecker& checker, size_t node, const Failure& failure, std::ostream& out) {
  out << "First wrong node: " << checker.nodes()[node].place() << " (" << range_text({node, node}) << ")\n";
  std::vector<StepInfo> steps = checker.steps_for({node, node});
  if (steps.empty()) steps = failure.outcome.steps;  // a rewrite has merged it into others
  std::vector<std::string> lines;
  for (const StepInfo& step : steps) lines.push_back(cat("  Kernel: ", describe(step), '\n'));
  lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
  out << join(lines, "");
}

void print_origin(const NodeList& nodes, const Failure& failure, std::ostream& out) {
  const size_t first = failure.part.range.first;
  if (first == failure.part.range.last) {
    out << "  The error is made here: the node is wrong on the reference's own inputs.\n";
    return;
  }
  out << "  The node is right on the reference's own inputs. The error is inherited, or comes of fusing: it "
         "takes "
      << range_text(failure.part.range) << ", from " << nodes[first].place() << ".\n";
}

void print_cause(const std::vector<Remedy>& remedies, const std::optional<Suspect>& suspect,
                 const std::optional<Variation>& variation, std::ostream& out) {
  for (const Remedy& remedy : remedies) {
    out << (remedy.cures ? "  It goes away " : "  It stays ") << remedy.change
        << (remedy.cures && !remedy.how.empty() ? ": " + remedy.how : "") << '\n';
  }
  const auto cure =
      std::ranges::find_if(remedies, [](const Remedy& one) { return one.cures && !one.blames.empty(); });
  const std::string blamed = cure == remedies.end() ? "" : cure->blames;
  out << "Cause: ";
  if (suspect) {
    out << suspect->cause << (variation && !blamed.empty() ? " in " + blamed : "");
  } else if (variation) {
    out << (variation->step ? "a race" : "a race, which did not show when the steps ran one at a time");
  } else if (!blamed.empty()) {
    out << blamed;
  } else {
    out << "no single solver, rewrite or precision; suspect the kernel, or the import of the node";
  }
  out << '\n';
}

void write_reproducer(const PartChecker& checker, const Part& part, const fs::path& folder,
                      std::ostream& out) {
  const fs::path model = folder / "reproducer.onnx";
  const fs::path data = folder / "reproducer_data";
  std::error_code reported_by_the_write;
  refuse_if_protected(model);
  for (const fs::directory_entry& old : fs::recursive_directory_iterator(data, reported_by_the_write))
    refuse_if_protected(old.path());
  fs::remove_all(data, reported_by_the_write);
  checker.save(part, model, data);
  out << "Reproducer: verify " << model.string() << " --data " << data.string() << ", with the same "
      << (part.range.first == 0 ? "flags" : "target and precision") << '\n';
}

// The number of instructions after the last one of the nodes, as `read` prints them.
std::optional<size_t> instructions_after(const Program& program, const Origin& node) {
  if (!program.imported()) return std::nullopt;
  const auto& instructions = program.imported()->instructions;
  const auto last = std::find_if(instructions.rbegin(), instructions.rend(), [&](const auto& instruction) {
    return !instruction->types.empty() && std::ranges::count(instruction->origins, node) > 0;
  });
  return last == instructions.rend() ? std::nullopt : std::optional<size_t>(last - instructions.rbegin());
}

}  // namespace

void locate_fault(const PartChecker& checker, const std::optional<Variation>& variation,
                  const fs::path& folder, std::ostream& out) {
  Search search(checker, out);
  std::optional<Suspect> suspect = find_suspect(checker, variation);
  if (!suspect || !search.fails({suspect->range})) {
    // A race may need the whole program's timing to show; an overflow that does no harm is not the cause.
    if (suspect && !variation) out << "  Harmless: " << std::exchange(suspect, {})->finding << '\n';
    if (!search.find_shortest_beginning()) return;
    search.shrink();
  }
  const Failure& failure = search.failure();
  print_node(checker, suspect ? suspect->node : failure.node(), failure, out);
  if (suspect) out << "  Finding: " << suspect->finding << '\n';
  out << "  Result: " << failure.outcome.detail << '\n';
  if (!suspect) print_origin(checker.nodes(), failure, out);
  out << std::flush;

  std::vector<Remedy> remedies = try_remedies(checker, failure.part, failure.outcome);
  if (suspect && !suspect->to_keep_in_fp32.empty())
    remedies.push_back(try_keeping_fp32(checker, failure.part, suspect->to_keep_in_fp32));
  print_cause(remedies, suspect, variation, out);
  write_reproducer(checker, failure.part, folder, out);
}

void bisect(const PartChecker& checker, std::ostream& out) {
  Search search(checker, out);
  if (!search.find_shortest_beginning()) return;
  const Failure& failure = search.failure();
  print_node(checker, failure.node(), failure, out);
  out << "  Result: " << failure.outcome.detail << '\n';
  if (const auto trim = instructions_after(checker.program(), checker.nodes().origin(failure.node())))
    out << "Failure starts at: " << *trim << '\n';
}

bool check_each_node(const PartChecker& checker, std::ostream& out) {
  Search search(checker, out);
  bool passed = true;
  for (size_t node = 0; node < checker.nodes().size(); ++node) passed &= !search.fails({{node, node}}, true);
  return passed;
}

bool check_each_beginning(const PartChecker& checker, std::ostream& out) {
  Search search(checker, out);
  bool passed = true;
  for (size_t last = checker.nodes().size(); last-- > 0;) passed &= !search.fails({{0, last}}, true);
  return passed;
}

}  // namespace dg

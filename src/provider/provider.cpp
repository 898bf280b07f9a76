#include "provider/provider.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "provider/context_node.hpp"

namespace dg::provider {
namespace {

size_t lowest_id(const std::vector<Ort::ConstNode>& nodes) {
  return std::ranges::min(nodes, {}, &Ort::ConstNode::GetId).GetId();
}

void fuse(const std::vector<Ort::ConstNode>& nodes, bool holds_weights, OrtEpGraphSupportInfo* claims) {
  const std::vector<const OrtNode*> pointers(nodes.begin(), nodes.end());
  const OrtNodeFusionOptions options = {ORT_API_VERSION, holds_weights};
  Ort::ThrowOnError(
      Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, pointers.data(), pointers.size(), &options));
}

}  // namespace

Provider::Provider(const OfferedDevice& device, Config config, const OrtLogger* logger, bool passes_captures)
    : OrtEp{.ort_version_supported = ORT_API_VERSION},
      device_(device),
      config_(std::move(config)),
      logger_(logger),
      border_{.passes_captures = passes_captures, .passes_sequences = device.memory == nullptr} {
  GetName = [](const OrtEp* /*self*/) noexcept { return kName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return status_of([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), claims); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused, size_t count,
               OrtNodeComputeInfo** compiled, OrtNode** context_nodes) noexcept {
    return status_of([&] {
      for (size_t i = 0; i < count; ++i) {
        compiled[i] = static_cast<Provider*>(self)
                          ->compile(Ort::ConstGraph(graphs[i]), Ort::ConstNode(fused[i]), context_nodes[i])
                          .release();
      }
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp* /*self*/, OrtNodeComputeInfo** compiled, size_t count) noexcept {
    for (size_t i = 0; i < count; ++i) delete static_cast<FusedNode*>(compiled[i]);
  };
  OnRunStart = [](OrtEp* self, const OrtRunOptions* /*options*/) noexcept {
    return status_of([&] { static_cast<Provider*>(self)->start_run(); });
  };
}

void Provider::say(OrtLoggingLevel level, const std::string& message) const {
  Ort::ThrowOnError(
      Ort::GetApi().Logger_LogMessage(logger_, level, message.c_str(), "dynagraph", 0, "provider"));
}

void Provider::claim(Ort::ConstGraph graph, OrtEpGraphSupportInfo* claims) {
  // Subgraphs are offered first. They come again with their If or Loop, and must still be whole then.
  if (static_cast<const OrtNode*>(graph.GetParentNode()) != nullptr) return;
  const std::vector<Ort::ConstNode> nodes = graph.GetNodes();
  const Partition parts = partition(graph, border_);
  claimed_.clear();
  size_t taken = 0;
  for (const auto& [members, program] : parts.pieces) {
    fuse(members, true, claims);
    claimed_[lowest_id(members)] = program;
    taken += members.size();
  }
  for (const Ort::ConstNode& node : nodes) {
    if (!node.GetEpName().empty() || !is_context_node(node)) continue;
    fuse({node}, false, claims);
    ++taken;
  }
  takes_all_ = taken == nodes.size();
  say(ORT_LOGGING_LEVEL_INFO, cat("takes ", taken, " of ", nodes.size(), " nodes"));
  for (const std::string& reason : parts.unsupported)
    say(ORT_LOGGING_LEVEL_INFO, "does not import " + reason);
  for (const std::string& error : parts.failures)
    say(ORT_LOGGING_LEVEL_WARNING, "leaves to other providers what it failed to import: " + error);
}

// This waits for the first compile, since an error before that only moves the session to onnxruntime's CPU.
void Provider::apply_options() {
  options_ = read_options(config_);
  const std::string& asked = options_.target;
  const bool is_own =
      asked.empty() || asked == "auto" || asked == device_.target || device_.target.starts_with(asked + ':');
  target_ = open_target(is_own ? device_.target : asked);
  residence_ = {device_.memory.get(), is_own && device_.memory != nullptr, options_.stream};
}

std::unique_ptr<FusedNode> Provider::compile(Ort::ConstGraph graph, Ort::ConstNode fused,
                                             OrtNode*& context_node) {
  if (!target_) apply_options();
  const std::vector<Ort::ConstNode> nodes = graph.GetNodes();
  LoadedContext ready;
  if (is_context_node(nodes.front())) {
    ready = read_context_node(graph, nodes.front(), *target_, config_);
  } else {
    const std::shared_ptr<Program> program = std::move(claimed_.at(lowest_id(nodes)));
    program->pass_options().half = options_.half;
    program->pass_options().keep_fp32 = options_.keep_fp32;
    program->compile(*target_, options_.compile, Memory::kHost);
    ready = {program, names_in(program->signature())};
  }
  if (wants_context_nodes(config_))
    context_node = write_context_node(graph, fused.GetName(), *ready.program, ready.names, config_).release();
  return std::make_unique<FusedNode>(fused, ready.program, ready.names, residence_);
}

// Other providers' nodes, and onnxruntime's copies for them, know nothing of the caller's stream.
void Provider::start_run() const {
  if (!takes_all_ && residence_.memory != nullptr && residence_.stream)
    residence_.memory->copy({}, *residence_.stream);
}

}  // namespace dg::provider

#include <algorithm>
#include <chrono>
#include <optional>
#include <set>
#include <utility>

#include "targets/gpu/hip/stand_in/state.hpp"

namespace hip_stand_in {
namespace {

struct Node : Object {
  Node() : Object("node") { needs_destroying = false; }

  hipGraphNodeType type = hipGraphNodeTypeEmpty;
  Work work;
  std::vector<hipGraphNode_t> after;
};

struct Graph : Object {
  Graph() : Object("graph") {}

  std::vector<hipGraphNode_t> nodes;
};

struct Instance : Object {
  Instance() : Object("graph instance") {}

  std::vector<hipGraphNode_t> nodes;
};

// Its work is not done until somebody waits for it.
struct Stream : Object {
  Stream() : Object("stream") {}

  std::vector<Work> pending;
  Graph* captured = nullptr;
  std::vector<hipGraphNode_t> last_nodes;
};

struct Event : Object {
  Event() : Object("event") {}

  std::optional<std::chrono::steady_clock::time_point> reached;
};

thread_local int captures_of_this_thread = 0;

Node& node_of(hipGraphNode_t handle) { return *reinterpret_cast<Node*>(handle); }

Stream& stream_of(hipStream_t handle) {
  static Stream* const default_stream = [] {
    auto& stream = create<Stream>();
    stream.needs_destroying = false;
    return &stream;
  }();
  return handle == nullptr ? *default_stream : find<Stream>(handle);
}

Stream& capturing_stream(hipStream_t handle) {
  Stream& stream = stream_of(handle);
  require(stream.captured != nullptr, "the stream is not capturing", hipErrorIllegalState);
  return stream;
}

void finish(Stream& stream) {
  if (stream.pending.empty()) return;
  with_device_memory([&] {
    for (const Work& work : std::exchange(stream.pending, {})) work();
  });
}

void add_with_ancestors(hipGraphNode_t node, std::set<hipGraphNode_t>& seen, std::vector<Work>& order) {
  if (!seen.insert(node).second) return;
  const std::vector<hipGraphNode_t>& after = node_of(node).after;
  std::for_each(after.rbegin(), after.rend(),
                [&](hipGraphNode_t earlier) { add_with_ancestors(earlier, seen, order); });
  order.push_back(node_of(node).work);
}

// The last node runs as early as its edges allow, so that a missing edge shows.
std::vector<Work> work_leading_to(const std::vector<hipGraphNode_t>& nodes) {
  std::set<hipGraphNode_t> seen;
  std::vector<Work> order;
  std::for_each(nodes.rbegin(), nodes.rend(),
                [&](hipGraphNode_t node) { add_with_ancestors(node, seen, order); });
  return order;
}

// As in HIP's Graph::RunOneNode: child i of a node is on the stream i after the node's, of four. Beyond the
// first four, a child with no other parent does not wait.
void drop_edges(const std::vector<hipGraphNode_t>& nodes) {
  constexpr int kStreams = 4;
  std::map<hipGraphNode_t, int> children;
  for (hipGraphNode_t node : nodes) {
    std::vector<hipGraphNode_t>& parents = node_of(node).after;
    int place = 0;
    for (hipGraphNode_t parent : parents) place = children[parent]++;
    if (parents.size() == 1 && place >= kStreams && place % kStreams != 0) parents.clear();
  }
}

}  // namespace

void enqueue(hipStream_t handle, hipGraphNodeType type, Work work) {
  Stream& stream = stream_of(handle);
  if (stream.captured == nullptr) return stream.pending.push_back(std::move(work));
  auto& node = create<Node>();
  node.type = type;
  node.work = std::move(work);
  node.after = stream.last_nodes;
  give(&stream.captured->nodes.emplace_back(), node);
  stream.last_nodes = {stream.captured->nodes.back()};
}

void finish_all_streams() {
  for (const auto& object : objects()) {
    if (auto* stream = dynamic_cast<Stream*>(object.get())) finish(*stream);
  }
}

void forbid_during_capture(const std::string& what) {
  require(captures_of_this_thread == 0, what + " during a capture", hipErrorStreamCaptureUnsupported);
}

}  // namespace hip_stand_in

using namespace hip_stand_in;

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
  return serve(__func__, [&] {
    require(flags == hipStreamNonBlocking, "the stand-in has no streams that wait for the default one");
    give(stream, create<Stream>());
  });
}

hipError_t hipStreamDestroy(hipStream_t stream) {
  return serve(__func__, [&] {
    require(find<Stream>(stream).captured == nullptr, "the stream is still capturing");
    find<Stream>(stream).live = false;
  });
}

hipError_t hipStreamSynchronize(hipStream_t stream) {
  return serve(__func__, [&] {
    forbid_during_capture("a wait");
    finish(stream_of(stream));
  });
}

hipError_t hipStreamQuery(hipStream_t stream) {
  return serve(__func__, [&] {
    forbid_during_capture("a query");
    finish(stream_of(stream));
  });
}

hipError_t hipDeviceSynchronize() {
  return serve(__func__, [&] {
    forbid_during_capture("a wait");
    finish_all_streams();
  });
}

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned flags) {
  return serve(__func__, [&] {
    require((flags & hipEventDisableTiming) == 0, "the event cannot be timed");
    give(event, create<Event>());
  });
}

hipError_t hipEventDestroy(hipEvent_t event) {
  return serve(__func__, [&] { find<Event>(event).live = false; });
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) {
  return serve(__func__, [&] {
    enqueue(stream, hipGraphNodeTypeEventRecord,
            [&recorded = find<Event>(event)] { recorded.reached = std::chrono::steady_clock::now(); });
  });
}

hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t end) {
  return serve(__func__, [&] {
    const auto from = find<Event>(start).reached;
    const auto to = find<Event>(end).reached;
    require(from && to, "an event has not been waited for", hipErrorNotReady);
    *milliseconds = std::chrono::duration<float, std::milli>(*to - *from).count();
  });
}

hipError_t hipStreamBeginCapture(hipStream_t handle, hipStreamCaptureMode mode) {
  return serve(__func__, [&] {
    Stream& stream = find<Stream>(handle);
    require(stream.captured == nullptr, "the stream is already capturing", hipErrorIllegalState);
    require(mode != hipStreamCaptureModeGlobal, "this mode makes other threads' calls fail");
    stream.captured = &create<Graph>();
    stream.last_nodes.clear();
    ++captures_of_this_thread;
  });
}

hipError_t hipStreamGetCaptureInfo_v2(hipStream_t handle, hipStreamCaptureStatus* status,
                                      unsigned long long* id, hipGraph_t* graph, const hipGraphNode_t** nodes,
                                      size_t* count) {
  return serve(__func__, [&] {
    const Stream& stream = capturing_stream(handle);
    *status = hipStreamCaptureStatusActive;
    *id = 1;
    give(graph, *stream.captured);
    *nodes = stream.last_nodes.data();
    *count = stream.last_nodes.size();
  });
}

hipError_t hipStreamUpdateCaptureDependencies(hipStream_t handle, hipGraphNode_t* nodes, size_t count,
                                              unsigned flags) {
  return serve(__func__, [&] {
    Stream& stream = capturing_stream(handle);
    require(flags == hipStreamSetCaptureDependencies, "the stand-in only replaces dependencies");
    require(std::set(nodes, nodes + count).size() == count, "a node is given twice");
    stream.last_nodes.assign(nodes, nodes + count);
    for (hipGraphNode_t node : stream.last_nodes) {
      require(std::ranges::count(stream.captured->nodes, node) == 1, "a node of another graph");
    }
  });
}

hipError_t hipStreamEndCapture(hipStream_t handle, hipGraph_t* out) {
  return serve(__func__, [&] {
    Stream& stream = capturing_stream(handle);
    Graph& graph = *std::exchange(stream.captured, nullptr);
    --captures_of_this_thread;
    graph.live = work_leading_to(stream.last_nodes).size() == graph.nodes.size();
    require(graph.live, "", hipErrorStreamCaptureUnjoined);
    give(out, graph);
  });
}

hipError_t hipGraphGetNodes(hipGraph_t graph, hipGraphNode_t* nodes, size_t* count) {
  return serve(__func__, [&] {
    const std::vector<hipGraphNode_t>& all = find<Graph>(graph).nodes;
    *count = nodes == nullptr ? all.size() : std::min(*count, all.size());
    if (nodes != nullptr) std::copy_n(all.begin(), *count, nodes);
  });
}

hipError_t hipGraphNodeGetType(hipGraphNode_t node, hipGraphNodeType* type) {
  // Version 6 numbers the types from 0, and the early headers of version 5 from 1.
  return serve(__func__, [&] {
    *type = static_cast<hipGraphNodeType>(find<Node>(node).type - hipGraphNodeTypeKernel);
  });
}

hipError_t hipGraphChildGraphNodeGetGraph(hipGraphNode_t, hipGraph_t*) {
  return serve(__func__, [] { require(false, "the node holds no graph"); });
}

hipError_t hipGraphDestroy(hipGraph_t graph) {
  return serve(__func__, [&] {
    for (hipGraphNode_t node : find<Graph>(graph).nodes) node_of(node).live = false;
    find<Graph>(graph).live = false;
  });
}

hipError_t hipGraphInstantiateWithFlags(hipGraphExec_t* out, hipGraph_t graph, unsigned long long) {
  return serve(__func__, [&] {
    const Graph& original = find<Graph>(graph);
    auto& instance = create<Instance>();
    instance.nodes = original.nodes;
    if (std::pair(major_version, minor_version) >= std::pair(6, 3)) drop_edges(instance.nodes);
    give(out, instance);
  });
}

hipError_t hipGraphLaunch(hipGraphExec_t instance, hipStream_t stream) {
  return serve(__func__, [&] {
    for (Work& work : work_leading_to(find<Instance>(instance).nodes)) {
      enqueue(stream, hipGraphNodeTypeGraph, std::move(work));
    }
  });
}

hipError_t hipGraphExecDestroy(hipGraphExec_t instance) {
  return serve(__func__, [&] { find<Instance>(instance).live = false; });
}

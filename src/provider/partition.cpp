#include "provider/partition.hpp"

#include <algorithm>
#include <map>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "provider/graph_reader.hpp"

namespace dg::provider {
namespace {

class Partitioner {
 public:
  Partitioner(Ort::ConstGraph graph, const Border& border) : graph_(graph), border_(border) {
    for (const Ort::ConstNode& node : graph.GetNodes()) add(node);
  }

  Partition run() && {
    // Leaving a node out moves the borders, so each such step starts over.
    while (!try_pieces()) result_.pieces.clear();
    return std::move(result_);
  }

 private:
  // In topological order.
  struct Vertex {
    Ort::ConstNode node;
    std::vector<size_t> sources;
    bool is_constant = true;  // it depends on weights alone
    bool is_claimed = false;
    size_t wave = 0;  // a wave's claimed nodes are one piece, which runs after the wave's other nodes
  };
  using Group = std::vector<size_t>;

  void add(Ort::ConstNode node) {
    const size_t position = vertices_.size();
    Vertex vertex = {.node = node, .is_claimed = node.GetEpName().empty()};
    for (const Ort::ConstValueInfo& value : values_read(node)) {
      readers_[value.GetName()].push_back(position);
      const auto writer = writers_.find(value.GetName());
      if (writer != writers_.end()) vertex.sources.push_back(writer->second);
      vertex.is_constant &=
          writer == writers_.end() ? value.IsConstantInitializer() : vertices_[writer->second].is_constant;
    }
    for (const Ort::ConstValueInfo& value : values_written(node)) writers_[value.GetName()] = position;
    vertices_.push_back(std::move(vertex));
    if (!vertices_.back().is_claimed) return;
    try {
      expect_known(node);
      if (!border_.passes_captures && !node.GetImplicitInputs().empty())
        leave(position, "a subgraph that reads outer values needs onnxruntime 1.27");
    } catch (const ModelError& error) {
      vertices_.back().is_claimed = false;
      result_.unsupported.emplace_back(error.what());
    }
  }

  void leave(size_t position, std::string_view reason) {
    if (!std::exchange(vertices_[position].is_claimed, false)) return;
    result_.unsupported.push_back(cat(place_of(vertices_[position].node), ": ", reason));
  }

  // Each node goes as early as it can. Work on weights then goes as late as it can, so that it is folded in
  // the piece that needs it.
  std::map<size_t, Group> form_groups() {
    const auto gap = [&](size_t source, const Vertex& reader) -> size_t {
      return vertices_[source].is_claimed && !reader.is_claimed ? 1 : 0;
    };
    for (Vertex& vertex : vertices_) {
      vertex.wave = 0;
      for (const size_t source : vertex.sources)
        vertex.wave = std::max(vertex.wave, vertices_[source].wave + gap(source, vertex));
    }
    std::vector<size_t> latest(vertices_.size(), SIZE_MAX);
    for (size_t i = vertices_.size(); i-- > 0;) {
      Vertex& vertex = vertices_[i];
      if (vertex.is_constant && latest[i] != SIZE_MAX) vertex.wave = latest[i];
      for (const size_t source : vertex.sources)
        latest[source] = std::min(latest[source], vertex.wave - gap(source, vertex));
    }
    std::map<size_t, Group> groups;
    for (size_t i = 0; i < vertices_.size(); ++i) {
      if (vertices_[i].is_claimed) groups[vertices_[i].wave].push_back(i);
    }
    return groups;
  }

  bool share_piece(size_t a, size_t b) const {
    return vertices_[a].is_claimed && vertices_[b].is_claimed && vertices_[a].wave == vertices_[b].wave;
  }

  bool leaves_piece(Ort::ConstValueInfo value, size_t writer) const {
    const auto readers = readers_.find(value.GetName());
    const auto is_outside = [&](size_t reader) { return !share_piece(writer, reader); };
    return value.IsGraphOutput() ||
           (readers != readers_.end() && std::ranges::any_of(readers->second, is_outside));
  }

  bool enters_piece(Ort::ConstValueInfo value, size_t reader) const {
    const auto writer = writers_.find(value.GetName());
    return writer == writers_.end() || !share_piece(writer->second, reader);
  }

  // Returns whether it left any node out. Going backwards, it follows a chain of such nodes at once.
  bool keep_containers_off_borders() {
    const size_t before = result_.unsupported.size();
    for (size_t i = vertices_.size(); i-- > 0;) {
      if (!vertices_[i].is_claimed) continue;
      for (const Ort::ConstValueInfo& value : values_written(vertices_[i].node)) {
        if (!container_of(value).is_plain() && leaves_piece(value, i))
          leave(i, "onnxruntime takes no sequence or optional from a plug-in");
      }
      for (const Ort::ConstValueInfo& value : values_read(vertices_[i].node)) {
        if (!border_.passes_sequences && container_of(value).sequence && enters_piece(value, i))
          leave(i, "onnxruntime gives a plug-in no sequence in device memory");
      }
    }
    return result_.unsupported.size() > before;
  }

  // An error that names none of the nodes counts against them all.
  void blame(const Group& group, std::string_view error) {
    const auto named = std::ranges::find_if(
        group, [&](size_t i) { return error.starts_with(place_of(vertices_[i].node) + ':'); });
    for (const size_t i : named == group.end() ? group : Group{*named}) vertices_[i].is_claimed = false;
    result_.failures.emplace_back(error);
  }

  bool try_piece(const Group& group) {
    Piece piece;
    Values outputs;
    for (const size_t i : group) {
      piece.nodes.push_back(vertices_[i].node);
      std::ranges::copy_if(values_written(vertices_[i].node), std::back_inserter(outputs),
                           [&](Ort::ConstValueInfo value) { return leaves_piece(value, i); });
    }
    if (outputs.empty()) return true;
    std::shared_ptr<Program>& program = imported_[group];
    try {
      if (!program)
        program = std::make_shared<Program>(Recipe{.model = model_of(graph_, piece.nodes, outputs)});
    } catch (const Error& error) {
      blame(group, error.what());
      return false;
    }
    piece.program = program;
    result_.pieces.push_back(std::move(piece));
    return true;
  }

  bool try_pieces() {
    const std::map<size_t, Group> groups = form_groups();
    if (keep_containers_off_borders()) return false;
    std::erase_if(imported_, [&](const auto& entry) {
      return std::ranges::none_of(groups, [&](const auto& wave) { return wave.second == entry.first; });
    });
    return std::ranges::all_of(groups, [&](const auto& wave) { return try_piece(wave.second); });
  }

  Ort::ConstGraph graph_;
  Border border_;
  std::vector<Vertex> vertices_;
  std::unordered_map<std::string, size_t> writers_;
  std::unordered_map<std::string, std::vector<size_t>> readers_;
  std::map<Group, std::shared_ptr<Program>> imported_;  // kept from one try to the next
  Partition result_;
};

}  // namespace

Partition partition(Ort::ConstGraph graph, const Border& border) { return Partitioner(graph, border).run(); }

}  // namespace dg::provider

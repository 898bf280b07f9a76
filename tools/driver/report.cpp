#include "report.hpp"

#include <nlohmann/json.hpp>

#include "base/file.hpp"
#include "base/text.hpp"
#include "engine/version.hpp"

namespace dg::driver {
namespace {

using Json = nlohmann::json;

// Names come from the model, and need not be UTF-8.
void write_json(const std::string& path, const Json& json) {
  write_file(path, json.dump(1, ' ', false, Json::error_handler_t::replace) + '\n');
}

Json figures_of(const RunReport& run) {
  Json json;
  json["kernel_launches"] = run.stats.kernel_launches;
  json["host_syncs"] = run.stats.host_syncs;
  json["stages"] = run.stats.stages;
  json["device_bytes"] = run.stats.device_bytes;
  if (run.kernels) json["kernels"] = *run.kernels;
  if (run.assumed_size) json["assumed_size"] = *run.assumed_size;
  if (run.median_ms) json["median_ms"] = *run.median_ms;
  if (run.passed) json["passed"] = *run.passed;
  if (run.repeatable) json["repeatable"] = *run.repeatable;
  if (run.matched_share) json["matched_share"] = *run.matched_share;
  if (run.largest_error) json["largest_error"] = *run.largest_error;
  if (run.floor_matched_share) json["floor_matched_share"] = *run.floor_matched_share;
  if (run.floor) json["floor"] = *run.floor;
  if (run.nan_outputs) json["nan_outputs"] = *run.nan_outputs;
  return json;
}

}  // namespace

void write_report(const CommandLine& line, const Report& report) {
  if (!line.has("--report")) return;
  Json json;
  json["version"] = version();
  json["target"] = report.target;
  json["compile_ms"] = report.compile_ms;
  if (report.has_random_operators) json["random_operators"] = *report.has_random_operators;
  for (const RunReport& run : report.runs) {
    Json figures = figures_of(run);
    for (const auto& [key, value] : figures.get_ref<const Json::object_t&>()) {
      const bool less_is_worse = value.is_boolean() || key.ends_with("matched_share");
      if (!json.contains(key) || (less_is_worse ? value < json[key] : json[key] < value)) json[key] = value;
    }
    figures["data_set"] = run.data_set;
    json["runs"].push_back(std::move(figures));
  }
  write_json(*line.text("--report"), json);
}

void write_trace(const std::string& path, const std::vector<StepTime>& steps) {
  Json events = Json::array();
  double microseconds = 0;
  for (const auto& [step, milliseconds, operations, bytes] : steps) {
    Json event;
    event["name"] = step.name;
    event["ph"] = "X";
    event["pid"] = event["tid"] = 1;
    event["ts"] = microseconds;
    event["dur"] = 1000 * milliseconds;
    if (!step.solver.empty()) event["args"]["solver"] = step.solver;
    for (const Origin& node : step.origins) event["args"]["nodes"].push_back(cat(node.type, ' ', node.name));
    events.push_back(std::move(event));
    microseconds += 1000 * milliseconds;
  }
  Json json;
  json["traceEvents"] = std::move(events);
  write_json(path, json);
}

}  // namespace dg::driver

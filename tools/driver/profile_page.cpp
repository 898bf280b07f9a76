#include "profile_page.hpp"

#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "engine/version.hpp"
#include "ir/ops/sources.hpp"
#include "utf8.hpp"

namespace dg::driver {
namespace {

using absl::StrFormat;

constexpr size_t kMostLanes = 10;
constexpr size_t kMostCostlyRows = 15;

// The policy is a second guard, behind `escaped`.
constexpr const char* kPageHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --bar: #3178c6; --wait: #d9480f; --faint: #8883; }
body { font: 14px/1.45 system-ui, sans-serif; max-width: 78em; margin: 2em auto; padding: 0 1em; }
h1, h2, p, li, .name { overflow-wrap: anywhere; }
h1 { font-size: 1.5em; margin-bottom: 0; }
h2 { font-size: 1.3em; margin-top: 2em; border-bottom: 2px solid var(--faint); }
h3 { font-size: 1.1em; margin: 1.8em 0 .2em; }
p { margin: .3em 0 .6em; }
dl { display: flex; flex-wrap: wrap; gap: .6em 3em; }
dd { margin: 0; font-size: 1.5em; }
table { border-collapse: collapse; width: 100%; }
th, td { padding: .2em .6em; text-align: right; white-space: nowrap; border-bottom: 1px solid var(--faint); }
td { font-variant-numeric: tabular-nums; }
.name { text-align: left; white-space: normal; width: 100%; }
.bar { width: 8em; background: var(--faint); }
.bar div { height: .7em; background: var(--bar); }
.timeline .name { width: 20%; }
.lane { position: relative; width: 75%; padding: 0; }
.lane i { position: absolute; top: 15%; height: 70%; min-width: 1px; background: var(--bar); }
.lane i:nth-child(even) { opacity: .7; }
.lane i.wait { width: 2px; background: var(--wait); }
.lane i:hover { outline: 2px solid; z-index: 1; }
.ticks { display: flex; justify-content: space-between; font-weight: normal; }
</style>
)";

// For the content of an element, or an attribute in double quotes.
std::string escaped(const std::string& text) {
  std::string printable = as_utf8(text);
  std::ranges::replace_if(printable, [](unsigned char letter) { return letter < ' '; }, ' ');
  return absl::StrReplaceAll(printable, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

double percent(double part, double whole) { return whole > 0 ? 100 * part / whole : 0; }

std::string name_cell(const std::string& text) { return cat("<td class=name>", escaped(text)); }

std::string share_cells(double share) {
  return StrFormat(R"(<td>%.1f%%<td><div class=bar><div style="width:%.1f%%"></div></div>)", share, share);
}

std::string figures_html(const Profile& profile) {
  const auto figure = [](const char* name, const auto& value) {
    return cat("<div><dt>", name, "<dd>", value, "</div>");
  };
  const RunStats& stats = profile.stats;
  return cat(
      "<p>Inputs: ", profile.inputs.empty() ? "none" : escaped(join(profile.inputs)), "</p>\n<dl>",
      figure("Median run", StrFormat("%.4g ms", profile.median_ms)),
      figure("Kernel launches", stats.kernel_launches), figure("Host waits", stats.host_syncs),
      figure("Stages", stats.stages),
      figure("Device memory", StrFormat("%.1f MiB", static_cast<double>(stats.device_bytes) / (1 << 20))),
      "</dl>\n");
}

// A lane for each of the costliest kinds of step, one for the rest, and one for the waits.
std::string timeline_html(const Profile& profile) {
  const double sum = total_ms(profile.steps);
  std::vector<Total> lanes = costliest_first(totals_by(profile.steps, kind_label));
  std::map<std::string, size_t> lane_of;
  for (size_t i = 0; i < lanes.size(); ++i) {
    lane_of[lanes[i].label] = std::min(i, kMostLanes - 1);
    if (i >= kMostLanes) lanes[kMostLanes - 1].milliseconds += lanes[i].milliseconds;
  }
  if (lanes.size() > kMostLanes) {
    lanes[kMostLanes - 1].label = cat(lanes.size() - kMostLanes + 1, " other kinds");
    lanes.resize(kMostLanes);
  }
  std::vector<std::string> marks(lanes.size());
  std::vector<double> starts = {0};
  for (const auto& [step, milliseconds, operations, bytes] : profile.steps) {
    marks[lane_of[kind_label(step)]] += StrFormat(
        "<i style=\"left:%.3f%%;width:%.3f%%\" title=\"%.4f ms: %s\"></i>\n", percent(starts.back(), sum),
        percent(milliseconds, sum), milliseconds, escaped(full_label(step)));
    starts.push_back(starts.back() + milliseconds);
  }

  std::string html = StrFormat(
      "<h3>Timeline</h3>\n<p>The %d steps, run one at a time and laid end to end, so their sum may exceed a "
      "whole "
      "run. Point at one to see its nodes.</p>\n<table class=timeline><tr><th class=name>Kind<th>Share"
      "<th class=lane><div class=ticks><span>0</span><span>%.4g ms</span><span>%.4g ms</span></div>\n",
      profile.steps.size(), sum / 2, sum);
  for (size_t i = 0; i < lanes.size(); ++i) {
    html += StrFormat("<tr>%s<td>%.1f%%<td class=lane>%s", name_cell(lanes[i].label),
                      percent(lanes[i].milliseconds, sum), marks[i]);
  }
  if (!profile.waits.empty()) html += "<tr><td class=name>Waits<td><td class=lane>";
  for (const auto& [steps_before, cause] : profile.waits) {
    html += StrFormat("<i class=wait style=\"left:%.3f%%\" title=\"%s\"></i>\n",
                      percent(starts[steps_before], sum), escaped(cause));
  }
  return html + "</table>\n";
}

std::string costliest_html(const Profile& profile) {
  const std::vector<Total> totals = costliest_first(totals_by(profile.steps, full_label));
  const double sum = total_ms(profile.steps);
  std::string html =
      "<h3>Costliest nodes</h3>\n<p>Nodes that were fused share a step.</p>\n"
      "<table><tr><th>ms<th>Share<th><th>Times<th class=name>Step, solver and nodes\n";
  const auto add = [&](const Total& total) {
    html += StrFormat("<tr><td>%.4f%s<td>%d%s\n", total.milliseconds,
                      share_cells(percent(total.milliseconds, sum)), total.count, name_cell(total.label));
  };
  Total rest = {"All the others"};
  for (size_t i = 0; i < totals.size(); ++i) {
    if (i < kMostCostlyRows) {
      add(totals[i]);
    } else {
      rest.milliseconds += totals[i].milliseconds;
      rest.count += totals[i].count;
    }
  }
  if (rest.count > 0) add(rest);
  return html + "</table>\n";
}

std::string sizes_html(const Profile& profile) {
  std::string html = "<h3>Sizes found at run time</h3>\n";
  if (profile.stats.sizes.empty()) return html + "<p>None.</p>\n";
  html +=
      "<p>Work follows the size; on a GPU, memory is reserved for its capacity.</p>\n"
      "<table><tr><th>Times<th>Largest<th>Capacity<th>Used<th><th class=name>Node\n";
  // A node in a loop may report a size in every trip.
  std::vector<std::pair<SizeReport, int64_t>> rows;
  std::map<std::pair<std::string, int64_t>, size_t> row_of;
  for (const SizeReport& size : profile.stats.sizes) {
    const auto [entry, added] = row_of.emplace(std::pair(size.place, size.bound), rows.size());
    if (added) rows.emplace_back(size, 0);
    auto& [largest, times] = rows[entry->second];
    largest.value = std::max(largest.value, size.value);
    ++times;
  }
  for (const auto& [size, times] : rows) {
    const double used =
        std::max(0.0, percent(static_cast<double>(size.value), static_cast<double>(size.bound)));
    html += cat("<tr><td>", times, "<td>", size.value, "<td>",
                size.bound >= op::kLargestSize ? "none<td><td>" : cat(size.bound, share_cells(used)),
                name_cell(size.place), '\n');
  }
  return html + "</table>\n";
}

std::string waits_html(const Profile& profile) {
  std::vector<std::pair<std::string, int64_t>> counts;
  for (const HostWait& wait : profile.waits) {
    auto found = std::ranges::find(counts, wait.cause, &std::pair<std::string, int64_t>::first);
    if (found == counts.end()) found = counts.emplace(found, wait.cause, 0);
    ++found->second;
  }
  if (const int64_t rest = profile.stats.host_syncs - std::ssize(profile.waits); rest > 0)
    counts.emplace_back("a copy from the host blocks, or a debugging switch waits after each kernel", rest);

  std::string html = "<h3>Waits</h3>\n";
  if (counts.empty()) {
    html += "<p>None before the end of the run.</p>\n";
  } else {
    if (profile.stats.host_syncs == 0)
      html += "<p>This target computes on the host. A GPU would wait here.</p>\n";
    html += "<table><tr><th>Times<th class=name>Cause\n";
    for (const auto& [cause, count] : counts) html += cat("<tr><td>", count, name_cell(cause), '\n');
    html += "</table>\n";
  }
  if (profile.stage_breaks.empty()) return html;
  html += "<h3>Stage breaks</h3>\n<ul>\n";
  for (const std::string& cause : profile.stage_breaks) html += cat("<li>", escaped(cause), '\n');
  return html + "</ul>\n";
}

}  // namespace

std::string profile_page(const std::string& model, const std::string& target,
                         std::span<const Profile> profiles) {
  std::string html = cat(kPageHead, "<title>", escaped(model), "</title>\n<h1>", escaped(model),
                         "</h1>\n<p>dynagraph ", version(), " on ", escaped(target), "</p>\n");
  for (const Profile& profile : profiles) {
    if (!profile.data_set.empty()) html += cat("<h2>", escaped(profile.data_set), "</h2>\n");
    html += cat(figures_html(profile), timeline_html(profile), costliest_html(profile), sizes_html(profile),
                waits_html(profile));
  }
  return html + "</html>\n";
}

}  // namespace dg::driver

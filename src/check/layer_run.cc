#include "check/layer_run.h"

#include <fmt/ranges.h>

namespace pippin::checking {

std::optional<size_t> Trail::origin_of(std::span<const ValueId> values) const {
  std::optional<size_t> earliest;
  for (const ValueId value : values) {
    const auto mark = marks_.find(value);
    if (mark != marks_.end()) earliest = std::min(earliest.value_or(mark->second), mark->second);
  }
  return earliest;
}

void Trail::finish(const Graph& graph, std::string_view harmless, Report& report) {
  constexpr size_t kMostNamed = 5;
  for (const graph::Port& port : graph.outputs) {
    if (const auto origin = origin_of({&port.value, 1})) does_harm(*origin);
  }
  std::vector<std::string> layers;
  for (Origin& origin : origins_) {
    if (origin.harmful) {
      report.findings.push_back(std::move(origin.finding));
    } else {
      layers.push_back(origin.finding.layer);
    }
  }
  if (layers.empty()) return;
  const size_t named = std::min(layers.size(), kMostNamed);
  report.notes.push_back(
      fmt::format("{}: '{}'{}", harmless, fmt::join(std::span(layers).first(named), "', '"),
                  named < layers.size() ? fmt::format(" and {} more", layers.size() - named) : ""));
}

}  // namespace pippin::checking

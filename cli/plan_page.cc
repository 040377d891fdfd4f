#include "plan_page.h"

#include <fmt/ranges.h>

#include <set>

#include "pippin/text.h"

namespace pippin::cli {
namespace {

constexpr int kRowHeight = 58;
constexpr int kLaneWidth = 12;
constexpr int kMaxLanes = 10;

constexpr std::string_view kStyle = R"(
:root { color-scheme: light dark; --cpu: #2f7ed8; --gpu: #e8821e; --soft: #8885; }
body { font: 14px/1.35 system-ui, sans-serif; max-width: 1100px; margin: 24px auto; padding: 0 16px; }
h1 { font-size: 22px; overflow-wrap: anywhere; } h2 { font-size: 16px; margin-top: 28px; }
.cpu { --device: var(--cpu); } .gpu { --device: var(--gpu); }
.tag { background: var(--device); color: white; border-radius: 4px; padding: 1px 6px; }
rect, circle { fill: var(--device, var(--soft)); } a:hover rect { opacity: .6; }
text { fill: currentColor; font-size: 12px; } line { stroke: currentColor; stroke-dasharray: 4; }
path { fill: none; stroke: #888; stroke-width: 1.5; } path.copy { stroke: #d33; stroke-dasharray: 4 2; }
.graph { display: flex; } .graph svg { flex: none; } .steps { flex: 1; min-width: 0; }
.step { height: 58px; box-sizing: border-box; display: flex; gap: 16px; align-items: center; border-top: 1px solid var(--soft); }
.step:target { background: #8882; } .what { flex: 1; min-width: 0; }
.what div { white-space: nowrap; overflow: hidden; text-overflow: ellipsis; }
.small { font-size: 12px; opacity: .75; } .figures { text-align: right; white-space: nowrap; }
)";

std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : printable(text)) {
    const bool special = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    result += special ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return result;
}

std::string_view device_of(const Step& step) { return step.device == Device::gpu ? "gpu" : "cpu"; }

/// Pairs of steps where the second reads what the first wrote, from the tensors of their layers.
std::set<std::pair<int, int>> links_of(const Plan& plan, const ModelDescription& model) {
  std::map<std::string_view, std::set<int>> steps_of;
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    for (const std::string& layer : plan.steps[i].layers) steps_of[layer].insert(i);
  }
  std::set<std::pair<int, int>> links;
  std::map<std::string_view, std::set<int>> writers;
  for (const LayerDescription& layer : model.layers) {
    std::set<int> sources;
    for (const std::string& input : layer.inputs)
      sources.insert(writers[input].begin(), writers[input].end());
    // A layer in no step, such as a reshape, hands its sources on.
    for (const int step : steps_of[layer.name]) {
      for (const int source : sources) {
        if (source < step) links.emplace(source, step);
      }
      sources = {step};
    }
    for (const std::string& output : layer.outputs) writers[output] = sources;
  }
  return links;
}

std::string graph_drawing(const Plan& plan, const ModelDescription& model) {
  const auto middle = [](int step) { return step * kRowHeight + kRowHeight / 2; };
  std::vector<int> busy_until;  // Per lane beside the steps.
  std::string shapes;
  for (const auto& [from, to] : links_of(plan, model)) {
    int offset = 0;
    if (to > from + 1) {
      auto lane =
          std::ranges::find_if(busy_until, [from = from](int last) { return last <= from; });
      if (lane == busy_until.end()) lane = busy_until.insert(lane, 0);
      *lane = to;
      offset = kLaneWidth * (1 + static_cast<int>(lane - busy_until.begin()) % kMaxLanes) + 6;
    }
    shapes += fmt::format(R"(<path class="{0}" d="M0 {1}q{2} 0 {2} 20V{3}q0 20 {4} 20"/>)",
                          plan.steps[from].device == plan.steps[to].device ? "" : "copy",
                          middle(from), -offset, middle(to) - 20, offset);
  }
  for (int i = 0; i < std::ssize(plan.steps); ++i) {
    shapes +=
        fmt::format(R"(<circle class="{}" cy="{}" r="7"/>)", device_of(plan.steps[i]), middle(i));
  }
  const int left = kLaneWidth * std::min<int>(busy_until.size(), kMaxLanes) + 10;
  return fmt::format(R"(<svg width="{0}" height="{1}" viewBox="{2} 0 {0} {1}">{3}</svg>)",
                     left + 20, plan.steps.size() * kRowHeight, -left, shapes);
}

std::string step_rows(const Plan& plan) {
  std::string rows;
  for (int number = 0; const Step& step : plan.steps) {
    rows += fmt::format(
        R"(<div class="step {0}" id="step{1}"><div class="what"><div title="{2}">{1}. <span class="tag">{0}</span> <b>{2}</b></div>)"
        R"(<div class="small" title="{3}">{3}</div><div class="small" title="{4}">{4}</div></div>)"
        R"(<div class="figures">{5}<div class="small">{6} live, {7} of weights</div></div></div>)"
        "\n",
        device_of(step), ++number, escaped(step.kernel),
        escaped(fmt::format("{}", fmt::join(step.layers, ", "))), escaped(step.reason),
        format_seconds(step.estimated_seconds), format_bytes(step.live_bytes),
        format_bytes(step.weight_bytes));
  }
  return rows;
}

std::string memory_timeline(const Plan& plan, double seconds) {
  constexpr double kWidth = 1000;
  constexpr double kHeight = 180;
  const auto height = [&](int64_t bytes) {
    return kHeight * static_cast<double>(bytes) /
           static_cast<double>(std::max<int64_t>(plan.peak_bytes, 1));
  };
  const double floor = kHeight - height(plan.weight_bytes);
  std::string shapes = fmt::format(R"(<rect y="{:.1f}" width="{}" height="{:.1f}"/>)", floor,
                                   kWidth, kHeight - floor);
  double x = 0;
  for (int number = 0; const Step& step : plan.steps) {
    const double width = kWidth * (seconds > 0 ? step.estimated_seconds / seconds
                                               : 1.0 / static_cast<double>(plan.steps.size()));
    const double tall = std::max(height(step.live_bytes), 2.0);
    shapes += fmt::format(
        R"(<a href="#step{0}"><rect class="{1}" x="{2:.2f}" y="{3:.1f}" width="{4:.2f}" height="{5:.1f}"><title>{0}. {6}: {7}</title></rect></a>)",
        ++number, device_of(step), x, floor - tall, std::max(width - 1, width / 2), tall,
        escaped(step.kernel), format_bytes(step.live_bytes));
    x += width;
  }
  return fmt::format(
      R"(<svg viewBox="0 -20 {0} {1}">{2}<line x2="{0}"/><text y="-6">peak {3}</text>)"
      R"(<text y="{4}">0</text><text x="{0}" y="{4}" text-anchor="end">{5}, estimated</text></svg>)",
      kWidth, kHeight + 40, shapes, format_bytes(plan.peak_bytes), kHeight + 15,
      format_seconds(seconds));
}

}  // namespace

std::string plan_page(const Plan& plan, const ModelDescription& model, std::string_view title) {
  double seconds = 0;
  for (const Step& step : plan.steps) seconds += step.estimated_seconds;
  const auto on_gpu = std::ranges::count(plan.steps, Device::gpu, &Step::device);
  std::string notes;
  for (const std::string& note : plan.notes) notes += "<li>" + escaped(note) + "</li>";
  return fmt::format(R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{0}</title><style>{1}</style>
<h1>{0}</h1>
<p>Steps: {2} on the <span class="tag cpu">cpu</span> (threads: {3}), {4} on the <span class="tag gpu">gpu</span> {5}</p>
<ul>{6}</ul>
<h2>Memory over one prediction</h2>
<p class="small">Grey: {7} of weights. Coloured: the activations and scratch of each step.</p>
{8}
<h2>Steps</h2>
<p class="small">Lines follow the tensors; a dashed red one is a copy between devices.</p>
<div class="graph">{9}<div class="steps">
{10}</div></div></html>
)",
                     escaped(title), kStyle, std::ssize(plan.steps) - on_gpu, plan.threads, on_gpu,
                     escaped(plan.gpu), notes, format_bytes(plan.weight_bytes),
                     memory_timeline(plan, seconds), graph_drawing(plan, model), step_rows(plan));
}

}  // namespace pippin::cli

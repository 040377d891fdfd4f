#include <fmt/ranges.h>

#include <fstream>
#include <numeric>

#include "feature_files.h"
#include "files/json.h"
#include "pippin/text.h"
#include "terminal.h"

namespace pippin::cli {
namespace {

constexpr size_t kMinRuns = 3;
constexpr size_t kMaxRuns = 100'000;
constexpr size_t kMaxProfiledRuns = 100;

using Times = std::vector<double>;

struct Measurement {
  double load = 0;
  double first = 0;
  Times runs;
  std::vector<Times> profiles;  ///< Per run, the time of each step.
  int64_t resident_bytes = 0;
};

double quantile(Times times, double share) {
  std::ranges::sort(times);
  return times[static_cast<size_t>(share * static_cast<double>(times.size()))];
}

double step_median(const std::vector<Times>& profiles, size_t step) {
  Times times;
  for (const Times& profile : profiles) times.push_back(step < profile.size() ? profile[step] : 0);
  return quantile(times, 0.5);
}

// getrusage would also count the process that this one was forked from.
int64_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  int64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes * 1024;
}

template <class Action>
double seconds_for(Action action) {
  const Stopwatch watch;
  action();
  return watch.seconds();
}

void measure(const Model& model, const Features& inputs, const Arguments& arguments,
             Measurement& result) {
  std::optional<State> state;
  PredictOptions options;
  if (!model.description().states.empty()) options.state = &state.emplace(model.make_state());
  Session session = model.session();
  Features outputs;
  const auto predict = [&] { session.predict(inputs, outputs, options); };
  const auto repeat = [&](size_t most, auto once) {
    const Stopwatch watch;
    if (arguments.runs > 0) most = arguments.runs;
    for (size_t done = 0; done < most && (arguments.runs > 0 || done < kMinRuns ||
                                          watch.seconds() < arguments.seconds);
         ++done)
      once();
  };

  result.first = seconds_for(predict);
  repeat(kMaxRuns, [&] { result.runs.push_back(seconds_for(predict)); });
  result.resident_bytes = peak_resident_bytes();
  if (!arguments.profile && arguments.trace.empty()) return;
  // Apart from the timed runs, since timing the steps of a GPU makes it wait between them.
  repeat(kMaxProfiledRuns, [&] {
    options.step_seconds = &result.profiles.emplace_back();
    predict();
  });
}

std::string_view device_of(const Step& step) { return step.device == Device::gpu ? "gpu" : "cpu"; }

std::string step_fields(const Step& step) {
  std::string layers;
  append_json(Sequence(step.layers), layers);
  return fmt::format(R"("kernel": {}, "device": "{}", "layers": {}, "estimated_seconds": {})",
                     json_string(step.kernel), device_of(step), layers, step.estimated_seconds);
}

/// Chrome's trace event format, with a track for each device.
std::string trace_of(const Plan& plan, const std::vector<Times>& profiles) {
  std::vector<std::string> events = {
      R"({"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": {"name": "cpu"}})",
      R"({"ph": "M", "name": "thread_name", "pid": 1, "tid": 2, "args": {"name": "gpu"}})"};
  double now = 0;
  for (const Times& profile : profiles) {
    for (size_t i = 0; i < std::min(profile.size(), plan.steps.size()); ++i) {
      const Step& step = plan.steps[i];
      events.push_back(fmt::format(
          R"({{"ph": "X", "name": {}, "pid": 1, "tid": {}, "ts": {:.3f}, "dur": {:.3f}, "args": {{{}}}}})",
          json_string(step.kernel), step.device == Device::gpu ? 2 : 1, now, profile[i] * 1e6,
          step_fields(step)));
      now += profile[i] * 1e6 + 0.002;  // Rounding must not make slices overlap.
    }
  }
  return fmt::format("{{\"traceEvents\": [\n{}\n]}}\n", fmt::join(events, ",\n"));
}

void print_json(const Plan& plan, const Measurement& result) {
  std::vector<std::string> steps;
  for (size_t i = 0; !result.profiles.empty() && i < plan.steps.size(); ++i) {
    steps.push_back(fmt::format(R"({{{}, "seconds": {}}})", step_fields(plan.steps[i]),
                                step_median(result.profiles, i)));
  }
  fmt::print(
      R"({{"load_seconds": {}, "first_seconds": {}, "median_seconds": {}, "fastest_seconds": {}, "p90_seconds": {}, )"
      R"("runs": {}, "threads": {}, "peak_bytes": {}, "resident_bytes": {}, "steps": [{}]}})"
      "\n",
      result.load, result.first, quantile(result.runs, 0.5), quantile(result.runs, 0),
      quantile(result.runs, 0.9), result.runs.size(), plan.threads, plan.peak_bytes,
      result.resident_bytes, fmt::join(steps, ", "));
}

void print_text(const Plan& plan, const Measurement& result) {
  fmt::print("load              {}\nfirst prediction  {}\n", format_seconds(result.load),
             format_seconds(result.first));
  fmt::print("prediction        {} (median of {}; fastest {}, 90% within {}; threads: {})\n",
             format_seconds(quantile(result.runs, 0.5)), result.runs.size(),
             format_seconds(quantile(result.runs, 0)), format_seconds(quantile(result.runs, 0.9)),
             plan.threads);
  fmt::print("memory            {} planned; the process peaked at {} with inputs and outputs\n",
             format_bytes(plan.peak_bytes), format_bytes(result.resident_bytes));
  if (result.profiles.empty()) return;

  Times medians;
  for (size_t i = 0; i < plan.steps.size(); ++i) medians.push_back(step_median(result.profiles, i));
  const double total = std::accumulate(medians.begin(), medians.end(), 1e-12);
  constexpr const char* kRow = "{:>4}  {:6}  {:>9}  {:>9}  {:>5}  {}\n";
  fmt::print("\n{}", fmt::format(kRow, "step", "device", "measured", "estimated", "share",
                                 "kernel [layers]"));
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    std::string layers = step.layers.empty() ? "" : step.layers.front();
    if (step.layers.size() > 1)
      layers += (step.layers.size() > 2 ? " ... " : ", ") + step.layers.back();
    fmt::print(kRow, i + 1, device_of(step), format_seconds(medians[i]),
               format_seconds(step.estimated_seconds),
               fmt::format("{:.0f}%", 100 * medians[i] / total),
               printable(fmt::format("{} [{}]", step.kernel, layers)));
  }
}

}  // namespace

int bench(const Arguments& arguments) {
  Measurement result;
  const Stopwatch loading;
  const Model model = load(arguments.model, arguments.options);
  result.load = loading.seconds();
  const Features inputs = given_or_seeded_inputs(arguments, model.description());
  measure(model, inputs, arguments, result);
  const Plan plan = model.plan_for(inputs);
  if (!arguments.trace.empty()) write_file(arguments.trace, trace_of(plan, result.profiles));
  arguments.json ? print_json(plan, result) : print_text(plan, result);
  return 0;
}

}  // namespace pippin::cli

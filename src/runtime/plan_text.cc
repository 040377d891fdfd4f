#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "pippin/plan.h"
#include "pippin/text.h"

namespace pippin {
namespace {

std::string_view name_of(Device device) { return device == Device::gpu ? "gpu" : "cpu"; }

double estimated_seconds(const Plan& plan) {
  double total = 0;
  for (const Step& step : plan.steps) total += step.estimated_seconds;
  return total;
}

}  // namespace

std::string format_seconds(double seconds) {
  if (seconds < 1e-3) return fmt::format("{:.1f} us", seconds * 1e6);
  return seconds < 1 ? fmt::format("{:.2f} ms", seconds * 1e3) : fmt::format("{:.2f} s", seconds);
}

std::string Plan::to_string() const {
  std::string text =
      fmt::format("{} step{} on {} thread{}, about {}\npeak memory {}: weights {}, arena {}\n",
                  steps.size(), steps.size() == 1 ? "" : "s", threads, threads == 1 ? "" : "s",
                  format_seconds(estimated_seconds(*this)), format_bytes(peak_bytes),
                  format_bytes(weight_bytes), format_bytes(arena_bytes));
  if (!gpu.empty())
    text += fmt::format("{} of it on {}\n", format_bytes(gpu_bytes), printable(gpu));
  for (const std::string& note : notes) text += printable(note) + "\n";
  constexpr const char* kRow = "{:>4}  {:<6}  {:>9}  {:>9}  {:>9}  {}\n";
  text += "\n" + fmt::format(kRow, "step", "device", "time", "weights", "live", "kernel");
  int number = 0;
  for (const Step& step : steps) {
    text += fmt::format(kRow, ++number, name_of(step.device),
                        format_seconds(step.estimated_seconds), format_bytes(step.weight_bytes),
                        format_bytes(step.live_bytes), printable(step.kernel));
    if (!step.layers.empty()) {
      text += printable(fmt::format("      layers: {}", fmt::join(step.layers, ", "))) + "\n";
    }
    if (!step.reason.empty()) text += "      why: " + printable(step.reason) + "\n";
  }
  return text;
}

std::string Plan::to_json() const {
  using Json = nlohmann::ordered_json;
  Json json = {{"peak_bytes", peak_bytes},
               {"weight_bytes", weight_bytes},
               {"arena_bytes", arena_bytes},
               {"estimated_seconds", estimated_seconds(*this)},
               {"gpu", gpu},
               {"gpu_bytes", gpu_bytes},
               {"threads", threads},
               {"notes", notes},
               {"steps", Json::array()}};
  for (const Step& step : steps) {
    json["steps"].push_back({{"layers", step.layers},
                             {"device", name_of(step.device)},
                             {"kernel", step.kernel},
                             {"reason", step.reason},
                             {"weight_bytes", step.weight_bytes},
                             {"live_bytes", step.live_bytes},
                             {"estimated_seconds", step.estimated_seconds}});
  }
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace pippin

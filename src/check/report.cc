#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "pippin/check.h"
#include "pippin/text.h"

namespace pippin {

std::string_view to_string(Fault fault) {
  constexpr std::array<std::string_view, 14> kNames = {
      "mismatch",      "nan",           "infinity",         "unwritten",
      "out_of_bounds", "input_changed", "not_pointwise",    "halo_too_small",
      "unsteady",      "stale_read",    "float16_overflow", "float16_accuracy",
      "failure",       "unexpected"};
  return kNames.at(static_cast<size_t>(fault));
}

std::string Report::to_string() const {
  std::string text;
  for (const Finding& finding : findings) {
    text += fmt::format("{}: ", pippin::to_string(finding.fault));
    // A compiler's message has lines of its own.
    for (size_t start = 0, end = 0; start < finding.message.size(); start = end + 1) {
      end = std::min(finding.message.find('\n', start), finding.message.size());
      text +=
          (start == 0 ? "" : "  ") + printable(finding.message.substr(start, end - start)) + '\n';
    }
  }
  for (const Comparison& comparison : comparisons) {
    text += fmt::format("output '{}': largest error {:.3g}, PSNR {:.1f} dB\n",
                        printable(comparison.output), comparison.largest_error, comparison.psnr);
  }
  for (const std::string& note : notes) text += fmt::format("note: {}\n", printable(note));
  return text + fmt::format("{} finding{} on {}\n", ok() ? "no" : fmt::to_string(findings.size()),
                            findings.size() == 1 ? "" : "s", fmt::join(devices, ", "));
}

std::string Report::to_json() const {
  using Json = nlohmann::ordered_json;
  // JSON has no NaN or infinity, and here they are often the point.
  const auto number = [](double value) {
    return std::isfinite(value) ? Json(value)
                                : Json(std::isnan(value) ? "nan" : fmt::to_string(value));
  };
  Json json = {{"ok", ok()},
               {"devices", devices},
               {"findings", Json::array()},
               {"comparisons", Json::array()},
               {"notes", notes}};
  for (const Finding& finding : findings) {
    json["findings"].push_back({{"fault", pippin::to_string(finding.fault)},
                                {"layer", finding.layer},
                                {"device", finding.device},
                                {"index", std::vector(finding.index.begin(), finding.index.end())},
                                {"actual", number(finding.actual)},
                                {"expected", number(finding.expected)},
                                {"count", finding.count},
                                {"message", finding.message}});
  }
  for (const Comparison& comparison : comparisons) {
    json["comparisons"].push_back({{"output", comparison.output},
                                   {"largest_error", number(comparison.largest_error)},
                                   {"psnr", number(comparison.psnr)}});
  }
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

}  // namespace pippin

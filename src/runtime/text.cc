#include "pippin/text.h"

#include <fmt/ranges.h>

#include <array>
#include <bit>
#include <cctype>
#include <charconv>
#include <cmath>

#include "base/fail.h"
#include "runtime/choose.h"

namespace pippin {
namespace {

std::string normalized(std::string_view text) {
  std::string result;
  for (const unsigned char c : text) {
    if (std::isspace(c) == 0 || !result.empty()) result += static_cast<char>(std::tolower(c));
  }
  result.erase(result.find_last_not_of(" \t\r\n") + 1);
  return result;
}

// The length of the UTF-8 character that starts `text`, or 0 if it is broken or a control.
size_t printable_length(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first < 0x80) return first >= 0x20 && first != 0x7F ? 1 : 0;
  const auto length = static_cast<size_t>(std::countl_one(first));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t code = first & (0x7FU >> length);
  for (const unsigned char byte : text.substr(1, length - 1)) {
    if ((byte & 0xC0U) != 0x80U) return 0;
    code = (code << 6) | (byte & 0x3FU);
  }
  constexpr std::array<uint32_t, 5> kSmallest{0, 0, 0xA0, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  const bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code < kSmallest[length] || code > 0x10FFFF || surrogate || reorders ? 0 : length;
}

// Sizes as a shape, or as WIDTHxHEIGHT.
std::string join_sizes(const std::vector<std::string>& sizes, bool picture) {
  if (picture && sizes.size() == 2) return sizes[1] + "x" + sizes[0];
  return fmt::format("({})", fmt::join(sizes, ", "));
}

std::string describe_shapes(const FeatureDescription& feature) {
  const bool picture = feature.kind == FeatureKind::image;
  if (!feature.ranges.empty()) {
    std::vector<std::string> sizes;
    for (const SizeRange& range : feature.ranges) {
      sizes.push_back(std::to_string(range.min));
      if (range.max != range.min)
        sizes.back() += ".." + (range.max ? std::to_string(*range.max) : "");
    }
    return " " + join_sizes(sizes, picture);
  }
  std::vector<Shape> shapes = feature.shapes;
  if (shapes.empty() && feature.shape) shapes.push_back(*feature.shape);
  std::string text;
  for (const Shape& shape : shapes) {
    std::vector<std::string> sizes;
    for (const int64_t size : shape) sizes.push_back(std::to_string(size));
    text += (text.empty() ? " " : " or ") + join_sizes(sizes, picture);
  }
  return text;
}

}  // namespace

size_t runtime::position_among(std::string_view what, std::string_view text,
                               std::span<const std::string_view> choices) {
  const auto found = std::ranges::find(choices, normalized(text));
  if (found != choices.end()) return found - choices.begin();
  fail<InputError>("{} must be one of {}, not '{}'", what, fmt::join(choices, ", "),
                   printable(text));
}

int64_t parse_memory_budget(std::string_view text) {
  const std::string lower = normalized(text);
  if (lower == "min") return kSmallestBudget;
  double number = 0;
  const auto [rest, error] = std::from_chars(lower.data(), lower.data() + lower.size(), number);
  std::string unit = normalized(rest);
  if (unit.ends_with('b')) unit.pop_back();
  const bool binary = unit.size() == 2 && unit[1] == 'i';
  const size_t power = unit.size() == 1 || binary ? std::string_view("kmgt").find(unit[0]) + 1 : 0;
  for (size_t i = 0; i < power; ++i) number *= binary ? 1024 : 1000;
  require<InputError>(
      error == std::errc{} && (unit.empty() || power > 0) && number >= 1 && number < 0x1p62,
      "a memory budget is a size such as 96MB, 1.5GiB or 4096, or 'min'; '{}' is neither",
      printable(text));
  return std::llround(number);
}

ComputeUnits parse_compute_units(std::string_view text) {
  return runtime::choose<ComputeUnits>("the compute units", text, {"auto", "cpu", "gpu"});
}

Precision parse_precision(std::string_view text) {
  return runtime::choose<Precision>("the precision", text, {"full", "fast"});
}

std::string format_bytes(int64_t bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  double size = static_cast<double>(bytes) / 1000;
  for (const char* unit : {"kB", "MB", "GB"}) {
    if (size < 999.95) return fmt::format("{:.1f} {}", size, unit);
    size /= 1000;
  }
  return fmt::format("{:.1f} TB", size);
}

std::string describe(const FeatureDescription& feature) {
  const char* key = feature.string_keys ? "string" : "int64";
  switch (feature.kind) {
    case FeatureKind::array:
      return fmt::format("{} array{}", to_string(feature.dtype), describe_shapes(feature));
    case FeatureKind::image: {
      constexpr std::array kColors{"grayscale", "float16 grayscale", "RGB", "BGR"};
      return fmt::format("{} picture{}", kColors.at(static_cast<size_t>(feature.color)),
                         describe_shapes(feature));
    }
    case FeatureKind::int64:
      return "int64";
    case FeatureKind::real:
      return "double";
    case FeatureKind::string:
      return "string";
    case FeatureKind::dictionary:
      return fmt::format("dictionary of {} to double", key);
    case FeatureKind::sequence:
      break;
  }
  return fmt::format("sequence of {}", key);
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    result += length > 0 ? std::string(text.substr(0, length))
                         : fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string_view version() { return PIPPIN_VERSION; }

}  // namespace pippin

#include "values.h"

#include <charconv>
#include <cmath>

#include "files/file.h"
#include "files/json.h"
#include "terminal.h"

namespace pippin::cli {
namespace {

template <class T>
std::optional<T> parse_whole_text(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  for (size_t size = 0; size != text.size();) {
    size = text.size();
    for (const std::string_view space : {" ", "\t", "\r", "\n", "\u00A0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::optional<double> plain_number(std::string_view text) { return parse_whole_text<double>(text); }

double parse_real(std::string_view text) {
  if (const auto number = plain_number(text)) return *number;
  const std::string word = lower_case(trimmed(text));
  if (const auto number = plain_number(word)) return *number;
  if (word == "true" || word == "yes") return 1;
  if (word == "false" || word == "no") return 0;
  for (const std::string_view missing : {"", "na", "n/a", "#n/a", "null", "none"}) {
    if (word == missing) return NAN;
  }
  refuse("'{}' is not a number", text.substr(0, 60));
}

int64_t parse_integer(std::string_view text) {
  if (const auto exact = parse_whole_text<int64_t>(trimmed(text))) return *exact;
  const double number = parse_real(text);
  if (number != std::floor(number) || std::abs(number) > 0x1p53)
    refuse("'{}' is not a whole number", text.substr(0, 60));
  return static_cast<int64_t>(number);
}

Feature parse_value(std::string_view text, const FeatureDescription& feature) {
  if (feature.kind == FeatureKind::real) return parse_real(text);
  if (feature.kind == FeatureKind::int64) return parse_integer(text);
  if (feature.kind == FeatureKind::string) return std::string(text);
  return parse_json_feature(text, feature);
}

}  // namespace pippin::cli

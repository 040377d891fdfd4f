#include "tables/numbers.h"

#include <algorithm>
#include <utility>

#include "terminal.h"
#include "values.h"

namespace pippin::cli {
namespace {

constexpr std::string_view kDigits = "0123456789";

/// Whether the `width` bytes at `at` could set off thousands.
bool groups_digits(std::string_view text, size_t at, size_t width = 1) {
  const size_t before = at - (at == 0 ? 0 : text.find_last_not_of(kDigits, at - 1) + 1);
  const size_t after =
      std::min(text.find_first_not_of(kDigits, at + width), text.size()) - at - width;
  return before >= 1 && before <= 3 && after == 3 && text[text.find_first_of(kDigits)] != '0';
}

[[noreturn]] void refuse_unclear(std::string_view text) {
  refuse("the decimal mark of '{}' is unclear; add --decimal . or --decimal ,", text.substr(0, 60));
}

}  // namespace

char NumberSpelling::decimal_mark_of(std::string_view text) {
  const size_t first = text.find_first_of(".,");
  const size_t last = text.find_last_of(".,");
  if (told_ || first == std::string_view::npos) return decimal_;
  char mark = text[last];
  if (first != last && text[first] == mark) mark = mark == '.' ? ',' : '.';
  const bool may_group = first == last && mark == ',' && groups_digits(text, last);
  if (decimal_ == '\0' ? may_group : mark != decimal_) refuse_unclear(text);
  return decimal_ = mark;
}

std::string_view NumberSpelling::plain(std::string_view text) {
  const auto is_plain = [&](char letter) {
    return (letter >= '0' && letter <= '9') || letter == '-' || (letter == '.' && decimal_ == '.');
  };
  if (std::ranges::all_of(text, is_plain) || text.find_first_of(kDigits) == std::string_view::npos)
    return text;

  const char decimal = decimal_mark_of(text);
  spelling_ = trimmed(text);
  for (const std::string_view group : {" ", "\u00A0", "\u202F", "'", decimal == ',' ? "." : ","}) {
    const std::string grouped = std::exchange(spelling_, {});
    size_t start = 0;
    for (size_t at = 0; (at = grouped.find(group, start)) != std::string::npos;
         start = at + group.size()) {
      if (!groups_digits(grouped, at, group.size())) {
        refuse("'{}' is not a number{}", text.substr(0, 60),
               decimal == ',' ? " with a decimal comma" : "");
      }
      spelling_.append(grouped, start, at - start);
    }
    spelling_.append(grouped, start);
  }
  std::ranges::replace(spelling_, ',', '.');
  return spelling_;
}

}  // namespace pippin::cli

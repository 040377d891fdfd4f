#pragma once

#include <string>

namespace pippin::cli {

/// Respells the numbers of one file with a decimal point and no grouping. A file keeps to one
/// decimal mark; where nothing has shown which, "1,234" is an error.
class NumberSpelling {
 public:
  /// `decimal` is ".", "," or empty.
  explicit NumberSpelling(std::string_view decimal)
      : decimal_(decimal.empty() ? '\0' : decimal.front()), told_(!decimal.empty()) {}

  /// The result lasts until the next call.
  std::string_view plain(std::string_view text);

 private:
  char decimal_mark_of(std::string_view text);

  char decimal_;
  bool told_;
  std::string spelling_;
};

}  // namespace pippin::cli

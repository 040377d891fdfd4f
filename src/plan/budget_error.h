#pragma once

#include "base/arithmetic.h"
#include "base/fail.h"
#include "pippin/text.h"

namespace pippin::plan {

/// Says which budget would do, in a form that callers who hold memory of their own can add to.
class BudgetError : public MemoryError {
 public:
  BudgetError(int64_t budget, int64_t smallest, const std::string& cause)
      : MemoryError(
            fmt::format("the model doesn't fit in {}: the smallest budget is {} ({} bytes); {}",
                        format_bytes(budget), format_bytes(rounded_up(smallest)), smallest, cause)),
        smallest_(smallest),
        cause_(cause) {}

  int64_t smallest() const { return smallest_; }
  const std::string& cause() const { return cause_; }

  /// The same for a `budget` of which `held` bytes were not the planner's to use.
  BudgetError within(int64_t budget, int64_t held) const {
    return {budget, smallest_ + held, cause_};
  }

 private:
  // To the digits that are printed, so that the figure in the message is a budget that works.
  static int64_t rounded_up(int64_t bytes) {
    int64_t unit = 1;
    while (bytes >= 1000 * unit) unit *= 1000;
    return round_up(bytes, std::max<int64_t>(unit / 10, 1));
  }

  int64_t smallest_;
  std::string cause_;
};

}  // namespace pippin::plan

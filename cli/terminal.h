#pragma once

#include <fmt/format.h>

#include <chrono>

#include "pippin/error.h"

namespace pippin::cli {

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> message, Args&&... args) {
  throw InputError(fmt::format(message, std::forward<Args>(args)...));
}

/// Each line made safe for a terminal, and ended.
std::string printable_lines(std::string_view text);

/// Writes to standard error.
void tell(std::string_view message);

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// Appears on standard error, if that is a terminal, once the work has taken a second.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ~ProgressBar() { clear(); }

  bool enabled() const { return enabled_; }
  void show(double share, std::string_view detail = {});
  void clear();

 private:
  Stopwatch watch_;
  double next_drawing_ = 1;
  bool enabled_;
  bool drawn_ = false;
};

}  // namespace pippin::cli

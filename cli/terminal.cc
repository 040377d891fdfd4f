#include "terminal.h"

#include <unistd.h>

#include <algorithm>

#include "pippin/text.h"

namespace pippin::cli {

std::string printable_lines(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    result += printable(line) + '\n';
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return result;
}

void tell(std::string_view message) {
  std::fflush(stdout);
  std::fputs(("pippin: " + printable_lines(message)).c_str(), stderr);
}

ProgressBar::ProgressBar() : enabled_(isatty(STDERR_FILENO) != 0) {}

void ProgressBar::show(double share, std::string_view detail) {
  constexpr int kWidth = 30;
  const double now = watch_.seconds();
  if (!enabled_ || now < next_drawing_) return;
  next_drawing_ = now + 0.1;
  share = std::clamp(share, 0.0, 1.0);
  const std::string bar(static_cast<size_t>(share * kWidth), '#');
  const std::string left = share > 0 ? fmt::format(", {:.0f} s left", now / share - now) : "";
  fmt::print(stderr, "\r\x1b[K[{:<{}}] {:3.0f}%{}  {}", bar, kWidth, share * 100, left, detail);
  drawn_ = true;
}

void ProgressBar::clear() {
  if (drawn_) std::fputs("\r\x1b[K", stderr);
  drawn_ = false;
}

}  // namespace pippin::cli

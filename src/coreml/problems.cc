#include "coreml/problems.h"

#include "base/fail.h"

namespace pippin::coreml {

void rethrow_within(const ModelError& error, std::string_view context) {
  std::string message = fmt::format("{}: ", context);
  for (const char letter : std::string_view(error.what())) {
    message += letter;
    if (letter == '\n') message += fmt::format("{}: ", context);
  }
  if (dynamic_cast<const UnsupportedError*>(&error) != nullptr) throw UnsupportedError(message);
  throw ModelError(message);
}

bool Problems::attempt(std::string_view layer, std::string_view kind, FunctionRef<void()> lower) {
  try {
    lower();
    return true;
  } catch (const ModelError& error) {
    damaged_ = damaged_ || dynamic_cast<const UnsupportedError*>(&error) == nullptr;
    lines_.push_back(fmt::format("layer '{}' ({}): {}", layer, kind, error.what()));
    return false;
  }
}

void Problems::raise() const {
  if (lines_.empty()) return;
  if (damaged_) fail("{}", fmt::join(lines_, "\n"));
  fail<UnsupportedError>("{}", fmt::join(lines_, "\n"));
}

}  // namespace pippin::coreml

#pragma once

#include <fmt/format.h>

#include "pippin/error.h"
#include "pippin/shape.h"

template <>
struct fmt::formatter<pippin::Shape> : fmt::formatter<fmt::string_view> {
  auto format(const pippin::Shape& shape, fmt::format_context& context) const {
    return fmt::formatter<fmt::string_view>::format(shape.to_string(), context);
  }
};

namespace pippin {

template <class E = ModelError, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw E(fmt::format(message, std::forward<Args>(args)...));
}

template <class E = ModelError, class... Args>
void require(bool condition, fmt::format_string<Args...> message, Args&&... args) {
  if (!condition) fail<E>(message, std::forward<Args>(args)...);
}

}  // namespace pippin

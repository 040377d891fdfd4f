#pragma once

#include <initializer_list>
#include <span>
#include <string_view>

namespace pippin::runtime {

/// The position of `text` among the choices, whatever its letter case. Throws `InputError` listing
/// them; `what` names the setting.
size_t position_among(std::string_view what, std::string_view text,
                      std::span<const std::string_view> choices);

/// The choices are in the order of the enumeration.
template <class Enumeration>
Enumeration choose(std::string_view what, std::string_view text,
                   std::initializer_list<std::string_view> choices) {
  return static_cast<Enumeration>(position_among(what, text, {choices.begin(), choices.size()}));
}

}  // namespace pippin::runtime

#include "coreml/parameters.h"

namespace pippin::coreml {
namespace {

Parameter read_parameter(const Field& value) {
  switch (value.number()) {
    case 10:
      return value.float64();
    case 30:
    case 40:
      return value.integer();
    case 50:
      return value.integer() != 0;
    default:
      return std::string(value.text());
  }
}

}  // namespace

LayerInfo read_custom_info(const Message& message, std::string_view name, size_t outputs) {
  LayerInfo info{.name = std::string(name),
                 .class_name = std::string(message.text(10)),
                 .output_count = static_cast<int>(outputs)};
  for (const auto& [key, entry] : message.map(30)) {
    if (const auto value = entry.one_of(10, 60)) {
      info.parameters[std::string(key)] = read_parameter(*value);
    }
  }
  return info;
}

}  // namespace pippin::coreml

#pragma once

#include "coreml/proto.h"
#include "pippin/custom.h"

namespace pippin::coreml {

/// The class and the parameters of a custom layer or a custom model, whose messages are alike.
LayerInfo read_custom_info(const Message& message, std::string_view name, size_t outputs);

}  // namespace pippin::coreml

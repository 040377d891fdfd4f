#pragma once

#include <string>

#include "coreml/proto.h"

namespace pippin::coreml {

/// The path of the model that a `LinkedModel` message in the model at `from` names. It lies in the
/// folder that holds that model, or below it. Throws `ModelError` saying where it looked.
std::string find_linked_model(const Message& link, const std::string& from);

}  // namespace pippin::coreml

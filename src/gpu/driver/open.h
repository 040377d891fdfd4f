#pragma once

#include <optional>

#include "gpu/driver/context.h"

namespace pippin::gpu {

/// Opens the device `id`, as in "cuda:0". With an empty one it opens the device that PIPPIN_GPU
/// names, else the first usable GPU, asking only drivers whose hardware the system shows. Throws
/// `DeviceError` saying why there is none, and `InputError` for an id of the wrong form.
Context& open_device(std::string id);

/// Why `open_device` would fail, if that is known without opening a driver.
std::optional<std::string> missing_hardware(const std::string& id);

}  // namespace pippin::gpu

#pragma once

#include <cstdint>

namespace pippin {

/// The cores this process may use, by its affinity mask and its cgroups' quotas.
int usable_cores();

/// The bytes this process may still take, by the system's free memory, its cgroups' limits and its
/// address-space limit.
int64_t available_memory();

}  // namespace pippin

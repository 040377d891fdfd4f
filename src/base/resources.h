#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace pippin {

// `root` is where the kernel's /proc and /sys are found.

/// The cores this process may use, by its affinity mask and its cgroups' quotas.
int usable_cores(const std::filesystem::path& root = "/");

inline int thread_count(std::optional<int> wanted) { return wanted ? *wanted : usable_cores(); }

/// The bytes this process may still take, by the system's free memory, its cgroups' limits and its
/// address-space limit.
int64_t available_memory(const std::filesystem::path& root = "/");

}  // namespace pippin

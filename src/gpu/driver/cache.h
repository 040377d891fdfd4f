#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace pippin::gpu {

/// Compiled kernels on disk. Any number of processes may share the folder. An entry that is
/// damaged counts as absent, and a folder that can't be written only costs time.
class KernelCache {
 public:
  explicit KernelCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// In PIPPIN_CACHE_DIR, or else in the user's cache folder.
  static KernelCache standard();

  /// `key` is all that decides the binary: the device, the options and the source.
  std::optional<std::string> find(const std::string& key) const;
  void store(const std::string& key, const std::string& binary) const;

  /// Removes the entries used longest ago until the rest have at most `bytes`.
  void trim(uintmax_t bytes) const;

 private:
  std::filesystem::path path_of(const std::string& key) const;

  std::filesystem::path folder_;  // Empty if the user has no place for it.
};

}  // namespace pippin::gpu

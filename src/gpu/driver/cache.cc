#include "gpu/driver/cache.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <mutex>
#include <sstream>
#include <vector>

#include "base/hash.h"

namespace pippin::gpu {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kMaxBytes = uintmax_t{1} << 30;
constexpr std::string_view kSuffix = ".kernel";

// An entry is its key, a checksum of its binary, and the binary.
constexpr size_t kChecksumSize = 16;
std::string checksum(std::string_view bytes) { return fmt::format("{:016x}", hash_bytes(bytes)); }

fs::path variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

KernelCache KernelCache::standard() {
  fs::path root = variable("PIPPIN_CACHE_DIR");
  if (root.empty() && variable("XDG_CACHE_HOME").is_absolute()) {
    root = variable("XDG_CACHE_HOME") / "pippin";
  }
  if (root.empty() && variable("HOME").is_absolute()) root = variable("HOME") / ".cache/pippin";
  return KernelCache(root.empty() ? root : root / "kernels");
}

fs::path KernelCache::path_of(const std::string& key) const {
  return folder_ / checksum(key).append(kSuffix);
}

std::optional<std::string> KernelCache::find(const std::string& key) const {
  if (folder_.empty()) return {};
  const fs::path path = path_of(key);
  std::ostringstream stream;
  stream << std::ifstream(path, std::ios::binary).rdbuf();
  const std::string_view entry = stream.view();
  if (entry.size() < key.size() + kChecksumSize || !entry.starts_with(key)) return {};
  const std::string_view binary = entry.substr(key.size() + kChecksumSize);
  if (entry.substr(key.size(), kChecksumSize) != checksum(binary)) return {};
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return std::string(binary);
}

void KernelCache::store(const std::string& key, const std::string& binary) const {
  if (folder_.empty()) return;
  std::error_code error;
  if (fs::create_directories(folder_, error)) fs::permissions(folder_, fs::perms::owner_all, error);
  static std::once_flag trimmed;
  std::call_once(trimmed, [&] { trim(kMaxBytes); });

  // Readers see a whole entry or none, since renaming is atomic.
  std::string draft = (folder_ / "draft-XXXXXX").string().append(kSuffix);
  const int descriptor = mkstemps(draft.data(), kSuffix.size());
  if (descriptor < 0) return;
  const std::string entry = key + checksum(binary) + binary;
  const bool written = write(descriptor, entry.data(), entry.size()) == std::ssize(entry);
  if (close(descriptor) == 0 && written) fs::rename(draft, path_of(key), error);
  fs::remove(draft, error);
}

void KernelCache::trim(uintmax_t bytes) const {
  std::error_code error;
  std::vector<std::pair<fs::file_time_type, fs::path>> entries;
  for (fs::directory_iterator entry(folder_, error), end; entry != end; entry.increment(error)) {
    if (entry->path().extension() != kSuffix) continue;
    entries.emplace_back(entry->last_write_time(error), entry->path());
  }
  std::ranges::sort(entries, std::greater());
  uintmax_t kept = 0;
  for (const auto& [time, path] : entries) {
    const uintmax_t size = fs::file_size(path, error);
    if (!error && (kept += size) > bytes) fs::remove(path, error);
  }
}

}  // namespace pippin::gpu

#include "base/resources.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <limits>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "base/arithmetic.h"

namespace pippin {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kKibibyte = 1024;

// Absent when the file is, or holds a word such as "max" in that place.
std::optional<int64_t> read_number(const fs::path& file, int position = 0) {
  std::ifstream in(file);
  int64_t number = 0;
  for (int i = 0; i <= position; ++i) in >> number;
  return in ? std::optional(number) : std::nullopt;
}

// From a file of "key number" lines.
std::optional<int64_t> read_field(const fs::path& file, std::string_view key) {
  std::ifstream in(file);
  for (std::string word; in >> word;) {
    int64_t number = 0;
    if (word == key && in >> number) return number;
  }
  return std::nullopt;
}

bool lists(const std::string& list, const std::string& word) {
  return ("," + list + ",").find("," + word + ",") != std::string::npos;
}

// This process's cgroup under a version 1 controller; the empty controller means version 2.
std::optional<fs::path> own_cgroup(const fs::path& root, const std::string& controller) {
  std::ifstream in(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (getline(in, id, ':') && getline(in, controllers, ':') && getline(in, path)) {
    if (lists(controllers, controller)) return path;
  }
  return std::nullopt;
}

// The folders of that cgroup and of each visible one above it, since all their limits apply.
std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  const std::optional<fs::path> own = own_cgroup(root, controller);
  std::vector<fs::path> folders;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; own && getline(mounts, line);) {
    std::istringstream fields(line);
    std::string skipped;
    std::string mounted;
    std::string mount_point;
    std::string type;
    std::string options;
    fields >> skipped >> skipped >> skipped >> mounted >> mount_point;
    while (fields >> skipped && skipped != "-") {
    }
    fields >> type >> skipped >> options;
    if (controller.empty() ? type != "cgroup2" : type != "cgroup" || !lists(options, controller)) {
      continue;
    }
    folders.push_back(root / fs::path(mount_point).relative_path());
    // A container mounts only its own part of the hierarchy.
    for (const fs::path& part : own->lexically_relative(mounted)) {
      if (part == "." || part == "..") break;
      folders.push_back(folders.back() / part);
    }
  }
  return folders;
}

int64_t affinity_cores() {
  std::array<cpu_set_t, 8> mask{};  // One set is too small for the largest machines.
  if (sched_getaffinity(0, sizeof(mask), mask.data()) != 0) return sysconf(_SC_NPROCESSORS_ONLN);
  return CPU_COUNT_S(sizeof(mask), mask.data());
}

}  // namespace

int usable_cores(const fs::path& root) {
  int64_t cores = affinity_cores();
  const auto apply = [&](std::optional<int64_t> quota, std::optional<int64_t> period) {
    if (quota > 0 && period > 0) cores = std::min(cores, ceil_div(*quota, *period));
  };
  for (const fs::path& folder : cgroup_folders(root, "")) {
    apply(read_number(folder / "cpu.max"), read_number(folder / "cpu.max", 1));
  }
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    apply(read_number(folder / "cpu.cfs_quota_us"), read_number(folder / "cpu.cfs_period_us"));
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

int64_t available_memory(const fs::path& root) {
  int64_t bytes = std::numeric_limits<int64_t>::max();
  if (const auto free = read_field(root / "proc/meminfo", "MemAvailable:")) {
    bytes = *free * kKibibyte;
  }

  // A cgroup's usage counts cached files, which the kernel gives up before it kills.
  const auto apply = [&](const fs::path& folder, const char* limit_file, const char* usage_file,
                         const std::string& prefix) {
    const std::optional<int64_t> limit = read_number(folder / limit_file);
    if (!limit) return;
    int64_t used = read_number(folder / usage_file).value_or(0);
    if (*limit - used >= bytes) return;
    for (const char* cache : {"inactive_file", "active_file"}) {
      used -= read_field(folder / "memory.stat", prefix + cache).value_or(0);
    }
    bytes = std::min(bytes, *limit - std::max<int64_t>(used, 0));
  };
  for (const fs::path& folder : cgroup_folders(root, "")) {
    apply(folder, "memory.max", "memory.current", "");
    apply(folder, "memory.high", "memory.current", "");
  }
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    apply(folder, "memory.limit_in_bytes", "memory.usage_in_bytes", "total_");
  }

  for (const auto& [resource, field] :
       {std::pair{RLIMIT_AS, "VmSize:"}, {RLIMIT_DATA, "VmData:"}}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur > std::numeric_limits<int64_t>::max()) {
      continue;
    }
    const int64_t used = read_field(root / "proc/self/status", field).value_or(0) * kKibibyte;
    bytes = std::min(bytes, static_cast<int64_t>(limit.rlim_cur) - used);
  }
  return std::max<int64_t>(bytes, 0);
}

}  // namespace pippin

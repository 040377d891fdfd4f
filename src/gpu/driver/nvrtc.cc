#include "gpu/driver/nvrtc.h"

#include <glob.h>

#include <filesystem>
#include <vector>

#include "gpu/driver/library.h"

namespace pippin::gpu {
namespace {

namespace fs = std::filesystem;

constexpr int kOldestMajor = 12;

std::vector<std::string> matches(const fs::path& pattern) {
  glob_t found{};
  glob(pattern.c_str(), 0, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

// Patterns for the folders that the dynamic loader doesn't know of.
std::vector<fs::path> folders() {
  std::vector<fs::path> result;
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&matches), &self) != 0) {
    result.push_back(fs::path(self.dli_fname).parent_path() / "../nvidia/*/lib");
  }
  for (const char* name : {"VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"}) {
    const char* root = std::getenv(name);
    if (root == nullptr || *root != '/') continue;
    result.push_back(fs::path(root) / "lib*");
    result.push_back(fs::path(root) / "lib/python3*/site-packages/nvidia/*/lib");
  }
  result.emplace_back("/usr/local/cuda*/lib*");
  result.emplace_back("/opt/cuda/lib*");
  return result;
}

std::string locate(int newest_major) {
  for (int major = newest_major; major >= kOldestMajor; --major) {
    const std::string name = fmt::format("libnvrtc.so.{}", major);
    if (dlopen(name.c_str(), RTLD_NOW) != nullptr) return name;
    for (const fs::path& folder : folders()) {
      for (const fs::path path : matches(folder / name)) {
        // It opens this part of itself by name alone.
        const std::string builtins = fmt::format("libnvrtc-builtins.so.{}.*", major);
        for (const std::string& part : matches(path.parent_path() / builtins)) {
          dlopen(part.c_str(), RTLD_NOW);
        }
        return path;
      }
    }
  }
  fail<DeviceError>(
      "libnvrtc not found: install the CUDA toolkit (version {} to {}), or `pip install "
      "nvidia-cuda-nvrtc-cu12`",
      kOldestMajor, newest_major);
}

class LoadedNvrtc final : public Nvrtc {
 public:
  explicit LoadedNvrtc(const std::string& path) : library_(path) {}

  std::string compile(const std::string& source, int architecture) const override {
    void* program = nullptr;
    check(create_(&program, source.c_str(), "kernel", 0, nullptr, nullptr));
    const auto destroy = [&](void** handle) { destroy_(handle); };
    const std::unique_ptr<void*, decltype(destroy)> owner(&program, destroy);

    // Hopper's warpgroup instructions exist only in its own dialect.
    const std::string target =
        fmt::format("--gpu-architecture=sm_{}{}", architecture, architecture == 90 ? "a" : "");
    const std::array options{target.c_str(), "--disable-warnings"};
    if (compile_(program, options.size(), options.data()) != 0) {
      const std::string log = fetch(program, log_size_, log_);
      throw DeviceError(log.c_str());
    }
    return fetch(program, binary_size_, binary_);
  }

 private:
  using Size = int(void*, size_t*);
  using Content = int(void*, char*);

  void check(int status) const {
    if (status != 0) fail<DeviceError>("NVRTC failed: {}", describe_(status));
  }

  std::string fetch(void* program, Size* size_of, Content* content_of) const {
    size_t size = 0;
    check(size_of(program, &size));
    std::string content(size, '\0');
    check(content_of(program, content.data()));
    return content;
  }

  Library library_;
  int (*create_)(void**, const char*, const char*, int, const char* const*,
                 const char* const*) = library_.get("nvrtcCreateProgram");
  int (*destroy_)(void**) = library_.get("nvrtcDestroyProgram");
  int (*compile_)(void*, int, const char* const*) = library_.get("nvrtcCompileProgram");
  const char* (*describe_)(int) = library_.get("nvrtcGetErrorString");
  Size* log_size_ = library_.get("nvrtcGetProgramLogSize");
  Content* log_ = library_.get("nvrtcGetProgramLog");
  Size* binary_size_ = library_.get("nvrtcGetCUBINSize");
  Content* binary_ = library_.get("nvrtcGetCUBIN");
};

}  // namespace

const Nvrtc& Nvrtc::get(int major) {
  static const LoadedNvrtc instance(locate(major));
  return instance;
}

}  // namespace pippin::gpu

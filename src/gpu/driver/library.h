#pragma once

#include <dlfcn.h>

#include "base/fail.h"

namespace pippin::gpu {

/// A shared library that stays open for good, since drivers don't survive being closed.
class Library {
 public:
  explicit Library(const std::string& path) : path_(path), handle_(dlopen(path.c_str(), RTLD_NOW)) {
    if (handle_ == nullptr) fail<DeviceError>("{} not found ({})", path, dlerror());
  }

  /// Converts to any function pointer.
  struct Symbol {
    void* address;

    template <class Function>
    operator Function*() const {
      return reinterpret_cast<Function*>(address);
    }
  };

  Symbol find(const char* name) const { return {dlsym(handle_, name)}; }
  Symbol get(const char* name) const {
    const Symbol symbol = find(name);
    require<DeviceError>(symbol.address != nullptr, "{} is too old: it lacks {}", path_, name);
    return symbol;
  }

 private:
  std::string path_;
  void* handle_;
};

}  // namespace pippin::gpu

#pragma once

#include "base/function_ref.h"
#include "pippin/c_api.h"
#include "pippin/model.h"

struct pippin_features {
  pippin::Features features;
  /// The lists of C strings that `pippin_features_get` has handed out.
  std::map<std::string, std::vector<const char*>, std::less<>> pointers;
};

namespace pippin::c_api {

/// The status for an error, whose message becomes this thread's last.
pippin_status status_of(const std::exception_ptr& error) noexcept;

/// Runs `work` so that no exception leaves.
pippin_status guarded(FunctionRef<void()> work) noexcept;

[[noreturn]] void refuse_null(const char* what);

template <class T>
T* needed(T* pointer, const char* what) {
  if (pointer == nullptr) refuse_null(what);
  return pointer;
}

/// Sets `*handle` to a new one that holds what `make` gives, or to null.
template <class Handle, class Make>
pippin_status create(Handle** handle, const Make& make) {
  return guarded([&] {
    *needed(handle, "the result") = nullptr;
    *handle = new Handle{make()};
  });
}

Array from_c(const pippin_array& array);

}  // namespace pippin::c_api

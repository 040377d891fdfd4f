#include "base/fail.h"
#include "c_api/handles.h"

namespace pippin::c_api {
namespace {

// Reporting that memory ran out must need none.
thread_local std::string last_message;
thread_local const char* last_error = "";

pippin_status remember(pippin_status status, const char* message) noexcept {
  try {
    last_message = message;
    last_error = last_message.c_str();
  } catch (const std::bad_alloc&) {
    last_error = "the system refused to allocate memory";
  }
  return status;
}

}  // namespace

pippin_status status_of(const std::exception_ptr& error) noexcept {
  if (!error) return PIPPIN_OK;
  try {
    std::rethrow_exception(error);
  } catch (const UnsupportedError& caught) {
    return remember(PIPPIN_UNSUPPORTED, caught.what());
  } catch (const ModelError& caught) {
    return remember(PIPPIN_MODEL_ERROR, caught.what());
  } catch (const InputError& caught) {
    return remember(PIPPIN_INPUT_ERROR, caught.what());
  } catch (const MemoryError& caught) {
    return remember(PIPPIN_MEMORY_ERROR, caught.what());
  } catch (const std::bad_alloc&) {
    return remember(PIPPIN_MEMORY_ERROR, "the system refused to allocate memory");
  } catch (const DeviceError& caught) {
    return remember(PIPPIN_DEVICE_ERROR, caught.what());
  } catch (const Cancelled& caught) {
    return remember(PIPPIN_CANCELLED, caught.what());
  } catch (const std::exception& caught) {
    return remember(PIPPIN_ERROR, caught.what());
  } catch (...) {
    return remember(PIPPIN_ERROR, "a callback threw something that is no exception");
  }
}

pippin_status guarded(FunctionRef<void()> work) noexcept {
  try {
    work();
    return PIPPIN_OK;
  } catch (...) {
    return status_of(std::current_exception());
  }
}

void refuse_null(const char* what) { fail<InputError>("{} must not be null", what); }

}  // namespace pippin::c_api

const char* pippin_last_error() { return pippin::c_api::last_error; }

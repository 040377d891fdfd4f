#include "bindings.h"
#include "convert.h"
#include "pippin/pippin.h"

namespace pippin::python {
namespace {

void raise(const char* type, std::string_view message) {
  const nb::object error = nb::module_::import_("pippin.errors").attr(type);
  PyErr_SetObject(error.ptr(), to_str(message).ptr());
}

void translate(const std::exception_ptr& thrown, void* /*unused*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const UnsupportedError& error) {
    raise("UnsupportedError", error.what());
  } catch (const ModelError& error) {
    raise("ModelError", error.what());
  } catch (const FeatureNameError& error) {
    raise("FeatureNameError", error.what());
  } catch (const InputError& error) {
    raise("InputError", error.what());
  } catch (const MemoryError& error) {
    raise("MemoryError", error.what());
  } catch (const DeviceError& error) {
    raise("DeviceError", error.what());
  } catch (const Cancelled& error) {
    raise("Cancelled", error.what());
  } catch (const Error& error) {
    raise("Error", error.what());
  } catch (const std::bad_alloc&) {
    raise("MemoryError", "the system refused to allocate memory");
  }
}

}  // namespace
}  // namespace pippin::python

NB_MODULE(_native, module) {
  using namespace pippin::python;
  // A model in a global, or in a cycle through its custom layers, may rightly outlive the module.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("version") = to_str(pippin::version());
  bind_options(module);
  bind_model(module);
  bind_graph_builder(module);
  bind_custom_layers(module);
  bind_check(module);
}

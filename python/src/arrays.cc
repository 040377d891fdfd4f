#include <nanobind/ndarray.h>

#include "convert.h"
#include "pippin/error.h"

namespace pippin::python {
namespace {

using Code = nb::dlpack::dtype_code;

nb::dlpack::dtype dlpack_type(DType dtype) {
  Code code = is_float(dtype) ? Code::Float : Code::Int;
  if (dtype == DType::uint8 || dtype == DType::uint16) code = Code::UInt;
  if (dtype == DType::boolean) code = Code::Bool;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

std::optional<DType> type_of(nb::dlpack::dtype given) {
  for (uint8_t i = 0; i <= static_cast<uint8_t>(DType::boolean); ++i) {
    if (dlpack_type(DType{i}) == given) return DType{i};
  }
  return std::nullopt;
}

template <class Tensor>
std::optional<Array> view_as(nb::handle value) {
  Tensor tensor;
  if (!nb::try_cast(value, tensor, /*convert=*/false) || !tensor.is_valid()) return std::nullopt;
  const int device = tensor.device_type();
  const bool on_gpu =
      device == nb::device::cuda::value || device == nb::device::cuda_managed::value;
  const bool on_host = device == nb::device::cpu::value || device == nb::device::cuda_host::value;
  const std::optional<DType> dtype = type_of(tensor.dtype());
  if (!dtype || !(on_gpu || on_host) || tensor.ndim() > kMaxRank ||
      reinterpret_cast<uintptr_t>(tensor.data()) % size_of(*dtype) != 0) {
    return std::nullopt;
  }
  Array array{
      {const_cast<void*>(static_cast<const void*>(tensor.data())), *dtype,
       Shape(std::span(tensor.shape_ptr(), tensor.ndim())),
       Shape(std::span(tensor.stride_ptr(), tensor.ndim())), on_gpu ? Device::gpu : Device::cpu},
      nullptr};
  array.owner = std::make_shared<Tensor>(std::move(tensor));
  return array;
}

// A ctypes array has no strides, which nanobind reads regardless; a memoryview of it has them.
nb::object with_strides(nb::handle buffer) {
  nb::object view = nb::steal(PyMemoryView_FromObject(buffer.ptr()));
  if (!view.is_valid()) throw nb::python_error();
  return view;
}

// DLPack has the producer order its pending work before the consumer's stream, if told which.
nb::object exported(nb::handle value, void* stream) {
  static PyObject* const device_method = PyUnicode_InternFromString("__dlpack_device__");
  const bool is_dlpack = nb::hasattr(value.type(), device_method);
  if (PyObject_CheckBuffer(value.ptr()) != 0)
    return is_dlpack ? nb::borrow(value) : with_strides(value);
  if (!is_dlpack) return nb::borrow(value);
  // PyTorch would export a lazily negated tensor without its sign.
  if (nb::hasattr(value.type(), "is_neg") && nb::cast<bool>(value.attr("is_neg")()))
    return nb::none();
  const nb::object device = value.attr("__dlpack_device__")()[0];
  if (nb::cast<int>(nb::int_(device)) != nb::device::cuda::value) return nb::borrow(value);
  constexpr uintptr_t kDefaultStream = 1;
  const uintptr_t number = stream != nullptr ? reinterpret_cast<uintptr_t>(stream) : kDefaultStream;
  return value.attr("__dlpack__")(nb::arg("stream") = number);
}

}  // namespace

Array to_array(nb::handle value, std::string_view name, const Use& use) {
  using Readable = nb::ndarray<nb::ro>;
  const nb::object source = exported(value, use.stream);
  std::optional<Array> array =
      use.kind == Use::output ? view_as<nb::ndarray<>>(source) : view_as<Readable>(source);
  if (array) return *std::move(array);
  const nb::object convert = nb::module_::import_("pippin._convert");
  if (use.kind == Use::input) {
    array = view_as<Readable>(convert.attr("as_array")(value, to_str(name)));
    if (array) return *std::move(array);
  }
  const bool is_output = use.kind == Use::output;
  throw InputError((is_output ? "output '" : "input '") + std::string(name) +
                   "': expected an array that can be used in place, got " +
                   nb::str(convert.attr("obstacle")(value, is_output)).c_str());
}

nb::object to_numpy(const Array& array) {
  using Owner = std::shared_ptr<void>;
  auto owner = std::make_unique<Owner>(array.owner);
  const nb::capsule keeper(owner.get(),
                           [](void* held) noexcept { delete static_cast<Owner*>(held); });
  std::ignore = owner.release();
  std::array<size_t, kMaxRank> shape{};
  std::ranges::copy(array.shape, shape.begin());
  return nb::ndarray<nb::numpy>(array.data, array.shape.rank(), shape.data(), keeper,
                                array.strides.begin(), dlpack_type(array.dtype),
                                nb::device::cpu::value)
      .cast();
}

}  // namespace pippin::python

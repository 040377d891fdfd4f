#include "gpu/ports.h"

#include <numeric>

#include "base/arithmetic.h"
#include "base/arrays.h"
#include "base/fail.h"
#include "base/threads.h"

namespace pippin::gpu {
namespace {

// A copy of less than this is over before another thread has woken.
constexpr int64_t kBytesPerTask = int64_t{1} << 18;

// Copies in the order of the staged array's memory, in which a picture's rows are unbroken.
void copy_on_host(ArrayView from, ArrayView to, const Shape& staged_strides, int threads) {
  Shape order = Shape::filled(from.shape.rank(), 0);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(),
                    [&](int64_t axis) { return staged_strides[static_cast<int>(axis)]; });
  for (Shape* each : {&from.shape, &from.strides, &to.shape, &to.strides}) {
    const Shape given = *each;
    for (int i = 0; i < order.rank(); ++i) (*each)[i] = given[static_cast<int>(order[i])];
  }
  const Shape& shape = from.shape;
  const auto bytes = shape.elements() * static_cast<int64_t>(size_of(to.dtype));
  const int64_t tasks = std::min<int64_t>(bytes / kBytesPerTask, threads);
  if (tasks <= 1) return copy_array(from, to);

  const auto* cut = std::ranges::find_if(shape, [&](int64_t size) { return size >= 2 * tasks; });
  const auto axis = static_cast<int>((cut != shape.end() ? cut : std::ranges::max_element(shape)) -
                                     shape.begin());
  parallel_for(tasks, threads, [&](int64_t task, int) {
    Shape begin = Shape::filled(shape.rank(), 0);
    Shape sizes = shape;
    begin[axis] = shape[axis] * task / tasks;
    sizes[axis] = shape[axis] * (task + 1) / tasks - begin[axis];
    copy_array(block_of(from, sizes, begin), block_of(to, sizes, begin));
  });
}

bool has_strides(const ArrayView& view, const Shape& strides) {
  for (int axis = 0; axis < strides.rank(); ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] != strides[axis]) return false;
  }
  return true;
}

// How CUDA names a type, and makes one of its elements from the double `value`.
std::pair<const char*, const char*> conversion_to(DType dtype) {
  constexpr std::array<std::pair<const char*, const char*>, 10> kTypes{{
      {"ushort", "pack_halves(value, 0)"},
      {"float", "value"},
      {"double", "value"},
      {"signed char", "fmin(fmax(whole, -128.0), 127.0)"},
      {"uchar", "fmin(fmax(whole, 0.0), 255.0)"},
      {"short", "fmin(fmax(whole, -32768.0), 32767.0)"},
      {"ushort", "fmin(fmax(whole, 0.0), 65535.0)"},
      {"int", "__double2int_rn(whole)"},
      {"long", "__double2ll_rn(whole)"},
      {"uchar", "value != 0"},
  }};
  return kTypes[static_cast<size_t>(dtype)];
}

Kernel conversion_kernel(const Target& target, const ArrayView& from, const ArrayView& to) {
  const int threads = 256;
  const int64_t count = from.shape.elements();
  Code code(target, ceil_div(count, threads), threads);
  const Index item = code.group() * threads + code.thread();
  const auto element = [&](int id, const ArrayView& view) {
    const Index offset = offset_of(unflatten(item, view.shape), view.strides);
    const Array bytes{id, DType::uint8, offset.high() - offset.low() + 1};
    return fmt::format("(({}*){})[{}]", conversion_to(view.dtype).first, code.pointer(bytes),
                       offset.text());
  };
  code.when(less(item, count), [&] {
    code.line("const double value = {}({});", from.dtype == DType::float16 ? "low_half" : "",
              element(0, from));
    code.line("const double whole = value == value ? rint(value) : 0;");
    code.line("{} = {};", element(1, to), conversion_to(to.dtype).second);
  });
  return code.finish("convert");
}

}  // namespace

Address PortMover::place(const ArrayView& view) {
  direct_ = false;
  if (view.device == Device::cpu || binding_.array.size == 0) return home_;
  if (view.data != resident_.memory || view.data == nullptr) {
    try {
      resident_ = context_.adopt(view.data);
    } catch (const InputError& error) {
      fail<InputError>("'{}' can't be used: {}", binding_.name, error.what());
    }
  }
  direct_ = view.dtype == binding_.array.element && has_strides(view, binding_.strides) &&
            reinterpret_cast<uintptr_t>(view.data) % kVectorBytes == 0;
  return direct_ ? resident_ : home_;
}

ArrayView PortMover::staged() {
  if (!pinned_) pinned_ = context_.allocate_pinned(binding_.array.bytes());
  return {pinned_.get(), binding_.array.element, binding_.shape, binding_.strides};
}

void PortMover::send(Queue& queue, const ArrayView& view) {
  if (direct_ || binding_.array.size == 0) return;
  if (view.device == Device::gpu) return convert(queue, view, true);
  copy_on_host(view, staged(), binding_.strides, threads_);
  queue.upload(home_, pinned_.get(), binding_.array.bytes());
}

void PortMover::fetch(Queue& queue, const ArrayView& view) {
  if (direct_ || binding_.array.size == 0) return;
  if (view.device == Device::gpu) return convert(queue, view, false);
  queue.download(staged().data, home_, binding_.array.bytes());
}

void PortMover::deliver(const ArrayView& view) {
  if (view.device == Device::gpu || binding_.array.size == 0) return;
  copy_on_host(staged(), view, binding_.strides, threads_);
}

void PortMover::convert(Queue& queue, const ArrayView& view, bool inward) {
  if (!converter_ || view.dtype != converted_.dtype || view.strides != converted_.strides) {
    const ArrayView own{nullptr, binding_.array.element, binding_.shape, binding_.strides};
    const Kernel kernel =
        conversion_kernel(context_.target(), inward ? view : own, inward ? own : view);
    queue.finish();  // The kernel that this one replaces may still be running.
    converter_ = context_.compile(kernel.source, kernel.name, 0);
    conversion_ = {converter_.get(), kernel.groups, kernel.threads, 0, {{}, {}}};
    converted_ = view;
  }
  conversion_.buffers[inward ? 0 : 1] = resident_;
  conversion_.buffers[inward ? 1 : 0] = home_;
  queue.launch(conversion_);
}

}  // namespace pippin::gpu

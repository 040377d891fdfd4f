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

class DeviceState final : public plan::StateTensor::Remote {
 public:
  DeviceState(Context& device, const Binding& binding, const ArrayView& host, Queue& queue,
              int threads)
      : context(device),
        element(binding.array.element),
        memory(device.allocate(binding.array.bytes())) {
    const auto staged = pippin::Array::empty(element, host.shape);
    copy_on_host(host, staged, staged.strides, threads);
    queue.begin(nullptr);
    queue.upload({memory.get()}, staged.data, binding.array.bytes());
    queue.finish();
  }

  void read(const ArrayView& target) const override {
    const auto staged = pippin::Array::empty(element, target.shape);
    const auto queue = context.make_queue();
    queue->download(staged.data, {memory.get()},
                    target.shape.elements() * static_cast<int64_t>(size_of(element)));
    queue->finish();
    copy_array(staged, target);
  }

  Context& context;
  DType element;
  Handle memory;
};

}  // namespace

Ports::Ports(Context& context, const Schedule& schedule, bool outputs, void* arena, int threads)
    : context_(context),
      outputs_(outputs),
      threads_(threads),
      bundle_{arena, schedule.bundles[outputs ? 1 : 0].offset},
      bundle_bytes_(schedule.bundles[outputs ? 1 : 0].bytes) {
  for (const Binding& binding : outputs ? schedule.outputs : schedule.inputs) {
    const auto found = schedule.offsets.find(binding.array.id);
    ports_.push_back(
        {binding, found != schedule.offsets.end() ? Address{arena, found->second} : Address{}});
  }
}

void Ports::take_state(size_t index, plan::StateTensor& state, Queue& queue) {
  Port& port = ports_[index];
  const auto* held = dynamic_cast<const DeviceState*>(state.remote());
  if (held == nullptr || &held->context != &context_ ||
      held->element != port.binding.array.element) {
    auto moved =
        std::make_unique<DeviceState>(context_, port.binding, state.host(), queue, threads_);
    held = moved.get();
    state.move_to(std::move(moved));
  }
  port.home = {held->memory.get()};
  port.kept = true;
}

bool Ports::place(std::span<const ArrayView> views, std::vector<Address>& addresses) {
  bool moved = false;
  for (size_t i = 0; i < views.size(); ++i) {
    const Address address = place(ports_[i], views[i]);
    moved = std::exchange(addresses[ports_[i].binding.array.id], address) != address || moved;
  }
  return moved;
}

Address Ports::place(Port& port, const ArrayView& view) {
  const Binding& binding = port.binding;
  port.route = Route::none;
  if (port.kept || binding.array.size == 0) return port.home;
  if (port.home.memory == nullptr) {
    port.own = context_.allocate(binding.array.bytes());
    port.home = {port.own.get()};
  }
  if (view.device == Device::cpu) {
    port.route = Route::copied;
    return port.home;
  }
  if (view.data != port.resident.memory || view.data == nullptr) {
    try {
      port.resident = context_.adopt(view.data);
    } catch (const InputError& error) {
      fail<InputError>("'{}' can't be used: {}", binding.name, error.what());
    }
  }
  if (view.dtype == binding.array.element && has_strides(view, binding.strides) &&
      reinterpret_cast<uintptr_t>(view.data) % kVectorBytes == 0) {
    return port.resident;
  }
  port.route = Route::converted;
  return port.home;
}

ArrayView Ports::staged(Port& port) {
  const Binding& binding = port.binding;
  const bool bundled = is_bundled(binding);
  Handle& pinned = bundled ? pinned_bundle_ : port.pinned;
  if (!pinned) pinned = context_.allocate_pinned(bundled ? bundle_bytes_ : binding.array.bytes());
  return {static_cast<std::byte*>(pinned.get()) + (bundled ? port.home.offset - bundle_.offset : 0),
          binding.array.element, binding.shape, binding.strides};
}

bool Ports::copies_bundle() const {
  return std::ranges::any_of(ports_, [](const Port& port) {
    return port.route == Route::copied && is_bundled(port.binding);
  });
}

void Ports::send(Queue& queue, std::span<const ArrayView> views) {
  for (size_t i = 0; i < views.size(); ++i) {
    Port& port = ports_[i];
    if (port.route != Route::copied) continue;
    copy_on_host(views[i], staged(port), port.binding.strides, threads_);
    if (!is_bundled(port.binding))
      queue.upload(port.home, port.pinned.get(), port.binding.array.bytes());
  }
  // The bundle covers the homes of converted ports too, so it goes first.
  if (copies_bundle()) queue.upload(bundle_, pinned_bundle_.get(), bundle_bytes_);
  for (size_t i = 0; i < views.size(); ++i) {
    if (ports_[i].route == Route::converted) convert(queue, ports_[i], views[i]);
  }
}

void Ports::fetch(Queue& queue, std::span<const ArrayView> views) {
  for (size_t i = 0; i < views.size(); ++i) {
    Port& port = ports_[i];
    if (port.route == Route::converted) convert(queue, port, views[i]);
    if (port.route != Route::copied) continue;
    void* const target = staged(port).data;
    if (!is_bundled(port.binding)) queue.download(target, port.home, port.binding.array.bytes());
  }
  if (copies_bundle()) queue.download(pinned_bundle_.get(), bundle_, bundle_bytes_);
}

void Ports::deliver(std::span<const ArrayView> views) {
  for (size_t i = 0; i < views.size(); ++i) {
    Port& port = ports_[i];
    if (port.route == Route::copied)
      copy_on_host(staged(port), views[i], port.binding.strides, threads_);
  }
}

void Ports::convert(Queue& queue, Port& port, const ArrayView& view) {
  if (!port.converter || view.dtype != port.converted.dtype ||
      view.strides != port.converted.strides) {
    const ArrayView own{nullptr, port.binding.array.element, port.binding.shape,
                        port.binding.strides};
    const Kernel kernel =
        conversion_kernel(context_.target(), outputs_ ? own : view, outputs_ ? view : own);
    queue.finish();  // The kernel that this one replaces may still be running.
    port.converter = context_.compile(kernel.source, kernel.name, 0);
    port.conversion = {port.converter.get(), kernel.groups, kernel.threads, 0, {{}, {}}};
    port.converted = view;
  }
  port.conversion.buffers[outputs_ ? 1 : 0] = port.resident;
  port.conversion.buffers[outputs_ ? 0 : 1] = port.home;
  queue.launch(port.conversion);
}

}  // namespace pippin::gpu

#include "gpu/driver/cache.h"
#include "gpu/driver/context.h"
#include "gpu/driver/cuda_api.h"
#include "gpu/driver/nvrtc.h"

namespace pippin::gpu {
namespace {

using cuda::Attribute;
using Release = cuda::Driver::Function<void*>;

const cuda::Driver& cu() { return cuda::Driver::get(); }

void* pointer_to(Address address) { return static_cast<char*>(address.memory) + address.offset; }

int driver_version() {
  int version = 0;
  cu().version(&version);
  return version;
}

// Makes a context the thread's own for a while, and then leaves the caller's in place.
class Current {
 public:
  explicit Current(void* context) { cu().push_context(context); }
  Current(const Current&) = delete;
  ~Current() {
    void* context = nullptr;
    cu().pop_context.unchecked(&context);
  }
};

// Calls `create(&object, args...)`, and owns the result.
template <class Create, class... Args>
Handle make(void* context, const Create& create, const Release& release, Args... args) {
  const Current current(context);
  void* object = nullptr;
  create(&object, args...);
  return {object, [context, &release](void* held) {
            // This fails only when the process is ending or the context is lost.
            if (cu().push_context.unchecked(context) != 0) return;
            release.unchecked(held);
            cu().pop_context.unchecked(&held);
          }};
}

// A launch in the driver's form, which points into itself.
struct Arguments {
  explicit Arguments(const Launch& launch) {
    for (size_t i = 0; i < launch.buffers.size(); ++i) {
      values[i] = pointer_to(launch.buffers[i]);
      addresses[i] = &values[i];
    }
    node.function = launch.kernel;
    node.grid[0] = static_cast<unsigned>(launch.groups);
    node.block[0] = launch.threads;
    node.shared_bytes = static_cast<unsigned>(launch.shared_bytes);
    node.arguments = addresses.data();
  }

  std::array<void*, kMaxKernelBuffers> values;
  std::array<void*, kMaxKernelBuffers> addresses;
  cuda::KernelNode node;
};

class CudaQueue final : public Queue {
 public:
  CudaQueue(void* context, bool overlaps) : context_(context), overlaps_(overlaps) {}
  // Work that was left running uses the arena, which is freed next.
  ~CudaQueue() override {
    if (!running_ || cu().push_context.unchecked(context_) != 0) return;
    cu().finish_context.unchecked();
    cu().pop_context.unchecked(&context_);
  }

  // An event after each run would order the streams, but costs a third of a small prediction. So
  // events are used only once the caller has changed streams; the stream before may be gone by
  // then.
  void begin(void* stream) override {
    void* const next = stream != nullptr ? stream : own_.get();
    if (next != stream_ && running_) {
      if (changes_streams_) in_context(cu().await_event, next, left_.get(), 0);
      if (!changes_streams_) in_context(cu().finish_context);
      changes_streams_ = true;
    }
    stream_ = next;
  }
  void leave() override {
    running_ = true;
    if (changes_streams_) in_context(cu().record_event, left_.get(), stream_);
  }
  void finish() override {
    in_context(cu().finish_stream, stream_);
    running_ = false;
  }
  void with_stream(FunctionRef<void(void*)> enqueue) override { in_context(enqueue, stream_); }

  void upload(Address target, const void* source, int64_t bytes) override {
    in_context(cu().upload, pointer_to(target), source, bytes, stream_);
  }
  void download(void* target, Address source, int64_t bytes) override {
    in_context(cu().download, target, pointer_to(source), bytes, stream_);
  }

  void launch(const Launch& launch) override {
    const Arguments arguments(launch);
    const cuda::KernelNode& node = arguments.node;
    in_context(cu().launch, node.function, node.grid[0], 1, 1, node.block[0], 1, 1,
               node.shared_bytes, stream_, node.arguments, nullptr);
  }

  void replay(size_t number, std::span<const Launch> launches) override {
    // Even a graph of one kernel starts 2 us sooner than a plain launch.
    const Current current(context_);
    if (number >= graphs_.size()) graphs_.resize(number + 1);
    if (!graphs_[number].instance) graphs_[number] = record(launches);
    Graph& graph = graphs_[number];
    for (size_t i = 0; i < launches.size(); ++i) {
      if (launches[i].buffers == graph.buffers[i]) continue;
      const Arguments arguments(launches[i]);
      cu().update_node(graph.instance.get(), graph.nodes[i], &arguments.node);
      graph.buffers[i] = launches[i].buffers;
    }
    cu().launch_graph(graph.instance.get(), stream_);
  }

  double time(FunctionRef<void()> enqueue) override {
    const Current current(context_);
    cu().record_event(start_.get(), stream_);
    enqueue();
    cu().record_event(end_.get(), stream_);
    cu().finish_event(end_.get());
    float milliseconds = 0;
    cu().elapsed_milliseconds(&milliseconds, start_.get(), end_.get());
    return milliseconds * 1e-3;
  }

 private:
  struct Graph {
    Handle graph;
    Handle instance;
    std::vector<void*> nodes;
    std::vector<std::vector<Address>> buffers;  // What the instance holds for each node.
  };

  template <class Function, class... Args>
  void in_context(const Function& function, Args... args) const {
    const Current current(context_);
    function(args...);
  }

  Handle make_event(unsigned flags) const {
    return make(context_, cu().create_event, cu().destroy_event, flags);
  }

  Graph record(std::span<const Launch> launches) const {
    Graph result{make(context_, cu().create_graph, cu().destroy_graph, 0)};
    void* const graph = result.graph.get();
    for (const Launch& launch : launches) {
      const Arguments arguments(launch);
      void* const* before = result.nodes.empty() ? nullptr : &result.nodes.back();
      void* node = nullptr;
      if (before != nullptr && overlaps_ && cu().add_edges != nullptr) {
        const cuda::EarlyEdge edge;
        cu().add_node(&node, graph, nullptr, 0, &arguments.node);
        const int status = cu().add_edges(graph, before, &node, &edge, 1);
        if (status != 0) cu().raise(status, "cuGraphAddDependencies");
      } else {
        cu().add_node(&node, graph, before, before != nullptr ? 1 : 0, &arguments.node);
      }
      result.nodes.push_back(node);
      result.buffers.push_back(launch.buffers);
    }
    result.instance = make(context_, cu().instantiate, cu().destroy_instance, graph, 0);
    return result;
  }

  void* context_;
  bool overlaps_;
  // A blocking stream: it waits for what the caller has sent to the default stream.
  Handle own_ = make(context_, cu().create_stream, cu().destroy_stream, 0);
  void* stream_ = own_.get();
  bool running_ = false;
  bool changes_streams_ = false;
  Handle left_ = make_event(cuda::kEventWithoutTime);
  Handle start_ = make_event(0);
  Handle end_ = make_event(0);
  std::vector<Graph> graphs_;
};

class CudaContext final : public Context {
 public:
  CudaContext(const DeviceDescription& description, int ordinal) : ordinal_(ordinal) {
    int device = 0;
    cu().device(&device, ordinal);
    // The primary context is the one that PyTorch and CuPy use, so their pointers are valid here.
    cu().retain_context(&context_, device);
    const auto attribute = [&](Attribute which) {
      int value = 0;
      cu().device_attribute(&value, which, device);
      return value;
    };
    description_ = description;
    target_.api = Api::cuda;
    target_.architecture = attribute(Attribute::major) * 10 + attribute(Attribute::minor);
    target_.units = attribute(Attribute::units);
    target_.max_threads = 1024;
    target_.shared_bytes = attribute(Attribute::shared_bytes);
    target_.clock = attribute(Attribute::clock_khz) * 1e3;
    target_.lanes = target_.architecture > 80 ? 128 : 64;
    // Two transfers per clock, of which a copy reaches about 85%.
    target_.bandwidth = attribute(Attribute::memory_clock_khz) * 1e3 *
                        attribute(Attribute::memory_bus_bits) / 8 * 2 * 0.85;
    target_.link_bandwidth = target_.architecture >= 90 ? 45e9 : 20e9;
    target_.launch_seconds = target_.overlaps_launches() ? 1.3e-6 : 2.5e-6;
    target_.wait_seconds = 8e-6;
  }

  int64_t free_bytes() override {
    const Current current(context_);
    size_t free = 0;
    size_t total = 0;
    cu().memory_info(&free, &total);
    return static_cast<int64_t>(free);
  }
  Handle allocate(int64_t bytes) override {
    return make(context_, cu().allocate, cu().free, std::max<size_t>(bytes, 1));
  }
  Handle allocate_pinned(int64_t bytes) override {
    return make(context_, cu().allocate_pinned, cu().free_pinned, std::max<size_t>(bytes, 1));
  }

  Address adopt(void* pointer) override {
    int ordinal = -1;
    const int status = cu().pointer_attribute.unchecked(&ordinal, cuda::kPointerDevice, pointer);
    require<InputError>(status == 0 && ordinal == ordinal_, "it is not in the memory of {}",
                        description_.id);
    return {pointer};
  }
  Handle expose(Address address, int64_t /*bytes*/) override {
    return {Handle(), pointer_to(address)};
  }

  Handle compile(const std::string& source, const std::string& name,
                 int64_t shared_bytes) override {
    const KernelCache cache = KernelCache::standard();
    const std::string key =
        fmt::format("cuda {} sm_{}\n{}", driver_version(), target_.architecture, source);
    std::optional<std::string> binary = cache.find(key);
    if (!binary) {
      binary = Nvrtc::get(driver_version() / 1000).compile(source, target_.architecture);
      cache.store(key, *binary);
    }
    const Handle module = make(context_, cu().load_module, cu().unload_module, binary->data());
    const Current current(context_);
    void* function = nullptr;
    cu().module_function(&function, module.get(), name.c_str());
    cu().set_function_attribute(function, cuda::kFunctionSharedBytes,
                                static_cast<int>(shared_bytes));
    return {module, function};
  }

  std::unique_ptr<Queue> make_queue() override {
    return std::make_unique<CudaQueue>(context_, target_.overlaps_launches());
  }

 private:
  int ordinal_;
  void* context_ = nullptr;
};

std::unique_ptr<Context> open(const DeviceDescription& description, int ordinal) {
  return std::make_unique<CudaContext>(description, ordinal);
}

}  // namespace

std::vector<Offer> cuda_offers() {
  cu().init(0);
  Nvrtc::get(driver_version() / 1000);
  int count = 0;
  cu().device_count(&count);
  std::vector<Offer> offers;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int device = 0;
    std::array<char, 256> name{};
    size_t memory = 0;
    cu().device(&device, ordinal);
    cu().device_name(name.data(), name.size() - 1, device);
    cu().device_memory(&memory, device);
    offers.push_back(
        {{fmt::format("cuda:{}", ordinal), name.data(), true, static_cast<int64_t>(memory)},
         open,
         ordinal});
  }
  return offers;
}

}  // namespace pippin::gpu

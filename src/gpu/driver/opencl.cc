#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <array>
#include <chrono>
#include <mutex>

#include "gpu/driver/cache.h"
#include "gpu/driver/context.h"
#include "gpu/driver/library.h"

namespace pippin::gpu {
namespace {

const Library& library() {
  static const Library instance("libOpenCL.so.1");
  return instance;
}

// The function of that name, with the type that the header gives it.
#define CL(name)                                                  \
  [] {                                                            \
    static decltype(name)* const function = library().get(#name); \
    return function;                                              \
  }()

void check(cl_int status, const char* action) {
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY ||
      status == CL_INVALID_BUFFER_SIZE) {
    fail<MemoryError>("the GPU is out of memory: OpenCL could not {} (error {})", action, status);
  }
  require<DeviceError>(status == CL_SUCCESS, "OpenCL could not {} (error {})", action, status);
}

// Calls `create(args..., &status)`, and owns the result.
template <class Object, class Create, class... Args>
std::shared_ptr<Object> make(const char* action, Create create, cl_int (*release)(Object*),
                             Args... args) {
  cl_int status = CL_SUCCESS;
  Object* object = create(args..., &status);
  check(status, action);
  return {object, release};
}

template <class T>
T property(cl_device_id device, cl_device_info which) {
  T value{};
  check(CL(clGetDeviceInfo)(device, which, sizeof value, &value, nullptr), "describe a device");
  return value;
}

std::string text_property(cl_device_id device, cl_device_info which) {
  return property<std::array<char, 1024>>(device, which).data();
}

std::vector<cl_device_id> all_devices() {
  std::array<cl_platform_id, 16> platforms{};
  cl_uint count = 0;
  const cl_int status = CL(clGetPlatformIDs)(platforms.size(), platforms.data(), &count);
  require<DeviceError>(status == CL_SUCCESS && count > 0, "no OpenCL platform is installed");
  std::vector<cl_device_id> result;
  for (size_t i = 0; i < std::min<size_t>(count, platforms.size()); ++i) {
    std::array<cl_device_id, 64> ids{};
    cl_uint found = 0;
    // A platform without devices says so with an error.
    CL(clGetDeviceIDs)(platforms[i], CL_DEVICE_TYPE_ALL, ids.size(), ids.data(), &found);
    result.insert(result.end(), ids.begin(), ids.begin() + std::min<size_t>(found, ids.size()));
  }
  return result;
}

cl_mem memory_of(Address address) { return static_cast<cl_mem>(address.memory); }

struct Kernel {
  std::shared_ptr<_cl_kernel> kernel;
  std::mutex mutex;  // Its arguments are state, and sessions share it.
};

class OpenClQueue final : public Queue {
 public:
  explicit OpenClQueue(std::shared_ptr<_cl_command_queue> queue) : queue_(std::move(queue)) {}
  ~OpenClQueue() override { CL(clFinish)(queue_.get()); }

  void begin(void* stream) override {
    require<InputError>(stream == nullptr, "a stream was given, but the model runs on OpenCL");
  }
  void leave() override { finish(); }
  void finish() override { check(CL(clFinish)(queue_.get()), "finish its work"); }
  void with_stream(FunctionRef<void(void*)> enqueue) override { enqueue(queue_.get()); }

  void upload(Address target, const void* source, int64_t bytes) override {
    check(CL(clEnqueueWriteBuffer)(queue_.get(), memory_of(target), CL_FALSE, target.offset, bytes,
                                   source, 0, nullptr, nullptr),
          "copy to the device");
  }
  void download(void* target, Address source, int64_t bytes) override {
    check(CL(clEnqueueReadBuffer)(queue_.get(), memory_of(source), CL_FALSE, source.offset, bytes,
                                  target, 0, nullptr, nullptr),
          "copy from the device");
  }

  void launch(const Launch& launch) override {
    auto& shared = *static_cast<Kernel*>(launch.kernel);
    const std::lock_guard lock(shared.mutex);
    cl_uint position = 0;
    const auto pass = [&](size_t size, const void* value) {
      check(CL(clSetKernelArg)(shared.kernel.get(), position++, size, value), "set an argument");
    };
    for (const Address& buffer : launch.buffers) {
      pass(sizeof(cl_mem), &buffer.memory);
      pass(sizeof(cl_long), &buffer.offset);
    }
    const size_t local = launch.threads;
    const size_t global = local * launch.groups;
    check(CL(clEnqueueNDRangeKernel)(queue_.get(), shared.kernel.get(), 1, nullptr, &global, &local,
                                     0, nullptr, nullptr),
          "launch a kernel");
  }

  double time(FunctionRef<void()> enqueue) override {
    finish();
    const auto start = std::chrono::steady_clock::now();
    enqueue();
    finish();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  std::shared_ptr<_cl_command_queue> queue_;
};

class OpenClContext final : public Context {
 public:
  OpenClContext(const DeviceDescription& description, cl_device_id device)
      : device_(device),
        context_(make("open the device", CL(clCreateContext), CL(clReleaseContext), nullptr, 1,
                      &device_, nullptr, nullptr)) {
    description_ = description;
    target_.units = static_cast<int>(property<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS));
    target_.max_threads = static_cast<int>(
        std::min<size_t>(property<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE), 256));
    target_.shared_bytes =
        std::min<int64_t>(property<cl_long>(device, CL_DEVICE_LOCAL_MEM_SIZE), int64_t{64} * 1024);
    target_.clock = std::max(property<cl_uint>(device, CL_DEVICE_MAX_CLOCK_FREQUENCY), 300U) * 1e6;
    // OpenCL tells neither the width of a unit nor the speed of memory; these are low guesses.
    const bool integrated = property<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) != 0;
    target_.lanes = !description.is_gpu ? 1 : integrated ? 8 : 64;
    target_.bandwidth = !description.is_gpu ? 5e9 : integrated ? 3e10 : 2e11;

    const auto floats = property<cl_device_fp_config>(device, CL_DEVICE_SINGLE_FP_CONFIG);
    // Else 6 / 3 may fall short of 2, and its floor be 1.
    if ((floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0) {
      options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
    }
  }

  int64_t free_bytes() override { return description_.memory_bytes; }
  Handle allocate(int64_t bytes) override {
    // Some drivers accept any size, and fail only when the buffer is first used.
    require<MemoryError>(bytes <= description_.memory_bytes,
                         "the GPU is out of memory: it has {} bytes, not {}",
                         description_.memory_bytes, bytes);
    return make_buffer(CL_MEM_READ_WRITE, bytes);
  }

  Handle allocate_pinned(int64_t bytes) override {
    const auto buffer = make_buffer(CL_MEM_ALLOC_HOST_PTR, bytes);
    const auto queue = make_command_queue();
    cl_int status = CL_SUCCESS;
    void* data =
        CL(clEnqueueMapBuffer)(queue.get(), buffer.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                               std::max<size_t>(bytes, 1), 0, nullptr, nullptr, &status);
    check(status, "map a buffer");
    return {data, [buffer, queue](void* mapped) {
              CL(clEnqueueUnmapMemObject)(queue.get(), buffer.get(), mapped, 0, nullptr, nullptr);
              CL(clFinish)(queue.get());
            }};
  }

  Address adopt(void* /*pointer*/) override {
    fail<InputError>("it lies in CUDA memory, but the model runs on {}", description_.id);
  }
  Handle expose(Address address, int64_t bytes) override {
    const cl_buffer_region region{static_cast<size_t>(address.offset), std::max<size_t>(bytes, 1)};
    return make("take a part of a buffer", CL(clCreateSubBuffer), CL(clReleaseMemObject),
                memory_of(address), CL_MEM_READ_WRITE, CL_BUFFER_CREATE_TYPE_REGION, &region);
  }

  Handle compile(const std::string& source, const std::string& name,
                 int64_t /*shared_bytes*/) override {
    const Program program = description_.is_gpu ? build_cached(source) : build_source(source);
    const auto result = std::make_shared<Kernel>();
    result->kernel =
        make("find a kernel", CL(clCreateKernel), CL(clReleaseKernel), program.get(), name.c_str());
    return result;
  }

  std::unique_ptr<Queue> make_queue() override {
    return std::make_unique<OpenClQueue>(make_command_queue());
  }

 private:
  using Program = std::shared_ptr<_cl_program>;

  std::shared_ptr<_cl_mem> make_buffer(cl_mem_flags flags, int64_t bytes) const {
    return make("allocate a buffer", CL(clCreateBuffer), CL(clReleaseMemObject), context_.get(),
                flags, std::max<size_t>(bytes, 1), nullptr);
  }
  std::shared_ptr<_cl_command_queue> make_command_queue() const {
    return make("make a queue", CL(clCreateCommandQueue), CL(clReleaseCommandQueue), context_.get(),
                device_, 0);
  }

  void build(const Program& program) const {
    if (CL(clBuildProgram)(program.get(), 1, &device_, options_.c_str(), nullptr, nullptr) == 0) {
      return;
    }
    size_t size = 0;
    CL(clGetProgramBuildInfo)(program.get(), device_, CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
    std::string log(size, '\0');
    CL(clGetProgramBuildInfo)
    (program.get(), device_, CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
    throw DeviceError(log.c_str());
  }

  Program build_source(const std::string& source) const {
    const char* text = source.c_str();
    Program program = make("read a kernel", CL(clCreateProgramWithSource), CL(clReleaseProgram),
                           context_.get(), 1, &text, nullptr);
    build(program);
    return program;
  }

  // Not for CPUs: PoCL has a cache of its own, and compiles twice when asked for a binary.
  Program build_cached(const std::string& source) const {
    const KernelCache cache = KernelCache::standard();
    const std::string key =
        fmt::format("opencl {} {} {}\n{}", description_.name,
                    text_property(device_, CL_DRIVER_VERSION), options_, source);
    if (const auto binary = cache.find(key)) {
      const size_t size = binary->size();
      const auto* bytes = reinterpret_cast<const unsigned char*>(binary->data());
      Program program = make("load a kernel", CL(clCreateProgramWithBinary), CL(clReleaseProgram),
                             context_.get(), 1, &device_, &size, &bytes, nullptr);
      build(program);
      return program;
    }
    Program program = build_source(source);
    size_t size = 0;
    CL(clGetProgramInfo)(program.get(), CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr);
    std::string binary(size, '\0');
    char* bytes = binary.data();
    if (size > 0 && CL(clGetProgramInfo)(program.get(), CL_PROGRAM_BINARIES, sizeof bytes, &bytes,
                                         nullptr) == CL_SUCCESS) {
      cache.store(key, binary);
    }
    return program;
  }

  cl_device_id device_;
  std::shared_ptr<_cl_context> context_;
  std::string options_ = "-w";
};

std::unique_ptr<Context> open(const DeviceDescription& description, int ordinal) {
  return std::make_unique<OpenClContext>(description, all_devices().at(ordinal));
}

}  // namespace

std::vector<Offer> opencl_offers() {
  std::vector<Offer> offers;
  for (cl_device_id device : all_devices()) {
    const int ordinal = static_cast<int>(offers.size());
    DeviceDescription description{
        fmt::format("opencl:{}", ordinal), text_property(device, CL_DEVICE_NAME),
        (property<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0,
        property<cl_long>(device, CL_DEVICE_GLOBAL_MEM_SIZE)};
    if (property<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) == 0) {
      description.problem = "its driver has no compiler";
    } else if (property<size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE) < 128) {
      description.problem = "it can't run 128 threads in a group";
    }
    offers.push_back({description, open, ordinal});
  }
  return offers;
}

}  // namespace pippin::gpu

#pragma once

#include <array>

#include "gpu/driver/library.h"

// The part of the CUDA driver's binary interface that pippin uses, so that it builds without the
// toolkit. The driver's objects and its device pointers are all the size of a `void*`.
namespace pippin::gpu::cuda {

enum class Attribute : int {
  clock_khz = 13,
  units = 16,
  memory_clock_khz = 36,
  memory_bus_bits = 37,
  major = 75,
  minor = 76,
  shared_bytes = 97,
};

inline constexpr int kOutOfMemory = 2;
inline constexpr int kFunctionSharedBytes = 8;
inline constexpr int kPointerDevice = 9;
inline constexpr unsigned kEventWithoutTime = 2;

struct KernelNode {
  void* function = nullptr;
  std::array<unsigned, 3> grid{1, 1, 1};
  std::array<unsigned, 3> block{1, 1, 1};
  unsigned shared_bytes = 0;
  void** arguments = nullptr;
  void** extra = nullptr;
  void* kernel = nullptr;
  void* context = nullptr;
};

/// The edge that lets a kernel start once the one before it says so.
struct EarlyEdge {
  uint8_t from_port = 1;
  uint8_t to_port = 0;
  uint8_t type = 1;
  std::array<uint8_t, 5> reserved{};
};

class Driver {
  Library library_{"libcuda.so.1"};
  int (*error_name_)(int, const char**) = library_.get("cuGetErrorName");
  int (*error_text_)(int, const char**) = library_.get("cuGetErrorString");

 public:
  /// Opens it on first use.
  static const Driver& get() {
    static const Driver instance;
    return instance;
  }

  [[noreturn]] void raise(int status, const char* function) const {
    const char* name = "unknown error";
    const char* text = "no cause given";
    error_name_(status, &name);
    error_text_(status, &text);
    if (status == kOutOfMemory) fail<MemoryError>("the GPU is out of memory ({})", function);
    fail<DeviceError>("{} failed: {} ({})", function, text ? text : "?", name ? name : "?");
  }

  /// A function of the driver. Calling it throws on failure; `unchecked` gives the status.
  template <class... Args>
  struct Function {
    Function(const Library& library, const char* symbol)
        : name(symbol), unchecked(library.get(symbol)) {}
    void operator()(Args... args) const {
      if (const int status = unchecked(args...); status != 0) get().raise(status, name);
    }

    const char* name;
    int (*unchecked)(Args...);
  };

  Function<unsigned> init{library_, "cuInit"};
  Function<int*> version{library_, "cuDriverGetVersion"};
  Function<int*> device_count{library_, "cuDeviceGetCount"};
  Function<int*, int> device{library_, "cuDeviceGet"};
  Function<char*, int, int> device_name{library_, "cuDeviceGetName"};
  Function<size_t*, int> device_memory{library_, "cuDeviceTotalMem_v2"};
  Function<int*, Attribute, int> device_attribute{library_, "cuDeviceGetAttribute"};

  Function<void**, int> retain_context{library_, "cuDevicePrimaryCtxRetain"};
  Function<void*> push_context{library_, "cuCtxPushCurrent_v2"};
  Function<void**> pop_context{library_, "cuCtxPopCurrent_v2"};
  Function<> finish_context{library_, "cuCtxSynchronize"};

  Function<size_t*, size_t*> memory_info{library_, "cuMemGetInfo_v2"};
  Function<void**, size_t> allocate{library_, "cuMemAlloc_v2"};
  Function<void*> free{library_, "cuMemFree_v2"};
  Function<void**, size_t> allocate_pinned{library_, "cuMemAllocHost_v2"};
  Function<void*> free_pinned{library_, "cuMemFreeHost"};
  Function<void*, int, void*> pointer_attribute{library_, "cuPointerGetAttribute"};
  Function<void*, const void*, size_t, void*> upload{library_, "cuMemcpyHtoDAsync_v2"};
  Function<void*, const void*, size_t, void*> download{library_, "cuMemcpyDtoHAsync_v2"};

  Function<void**, const void*> load_module{library_, "cuModuleLoadData"};
  Function<void*> unload_module{library_, "cuModuleUnload"};
  Function<void**, void*, const char*> module_function{library_, "cuModuleGetFunction"};
  Function<void*, int, int> set_function_attribute{library_, "cuFuncSetAttribute"};
  Function<void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
           void**, void**>
      launch{library_, "cuLaunchKernel"};

  Function<void**, unsigned> create_stream{library_, "cuStreamCreate"};
  Function<void*> destroy_stream{library_, "cuStreamDestroy_v2"};
  Function<void*> finish_stream{library_, "cuStreamSynchronize"};
  Function<void*, void*, unsigned> await_event{library_, "cuStreamWaitEvent"};
  Function<void**, unsigned> create_event{library_, "cuEventCreate"};
  Function<void*> destroy_event{library_, "cuEventDestroy_v2"};
  Function<void*, void*> record_event{library_, "cuEventRecord"};
  Function<void*> finish_event{library_, "cuEventSynchronize"};
  Function<float*, void*, void*> elapsed_milliseconds{library_, "cuEventElapsedTime"};

  Function<void**, unsigned> create_graph{library_, "cuGraphCreate"};
  Function<void*> destroy_graph{library_, "cuGraphDestroy"};
  Function<void**, void*, void* const*, size_t, const KernelNode*> add_node{
      library_, "cuGraphAddKernelNode_v2"};
  Function<void**, void*, unsigned long long> instantiate{library_, "cuGraphInstantiateWithFlags"};
  Function<void*> destroy_instance{library_, "cuGraphExecDestroy"};
  Function<void*, void*, const KernelNode*> update_node{library_,
                                                        "cuGraphExecKernelNodeSetParams_v2"};
  Function<void*, void*> launch_graph{library_, "cuGraphLaunch"};
  /// Null before CUDA 12.3.
  int (*add_edges)(void*, void* const*, void* const*, const EarlyEdge*,
                   size_t) = library_.find("cuGraphAddDependencies_v2");
};

}  // namespace pippin::gpu::cuda

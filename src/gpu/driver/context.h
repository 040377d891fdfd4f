#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/function_ref.h"
#include "gpu/target.h"
#include "pippin/devices.h"

// What pippin asks of a GPU driver. Failures throw `DeviceError`, and a full card `MemoryError`.
namespace pippin::gpu {

/// An object of the driver, released with its last copy.
using Handle = std::shared_ptr<void>;

/// A place in device memory. OpenCL has no pointer arithmetic, so the offset stays apart.
struct Address {
  void* memory = nullptr;
  int64_t offset = 0;

  Address operator+(int64_t bytes) const { return {memory, offset + bytes}; }
  bool operator==(const Address&) const = default;
};

inline constexpr size_t kMaxKernelBuffers = 60;  // OpenCL promises 1,024 bytes of arguments.

struct Launch {
  void* kernel = nullptr;
  int64_t groups = 1;
  int threads = 1;
  int64_t shared_bytes = 0;
  std::vector<Address> buffers;
};

/// Runs work in order, for one thread at a time. Only `finish` and `time` wait.
class Queue {
 public:
  virtual ~Queue() = default;

  /// Sends the work that follows to the caller's stream, or with null to the queue's own.
  virtual void begin(void* stream) = 0;
  /// Ends a run without waiting for it; the next one is ordered after it, on any stream.
  virtual void leave() = 0;
  virtual void finish() = 0;
  /// Lets other code enqueue on the driver's own stream or command queue.
  virtual void with_stream(FunctionRef<void(void*)> enqueue) = 0;

  virtual void upload(Address target, const void* source, int64_t bytes) = 0;
  virtual void download(void* target, Address source, int64_t bytes) = 0;
  virtual void launch(const Launch& launch) = 0;
  /// Launches a batch that comes again under its `number`, with at most other buffers.
  virtual void replay(size_t /*number*/, std::span<const Launch> launches) {
    for (const Launch& each : launches) launch(each);
  }

  /// The seconds that the device spends on what `enqueue` sends.
  virtual double time(FunctionRef<void()> enqueue) = 0;
};

/// An open device. It lives as long as the process, and any thread may use it.
class Context {
 public:
  virtual ~Context() = default;

  const DeviceDescription& description() const { return description_; }
  const Target& target() const { return target_; }

  virtual int64_t free_bytes() = 0;
  virtual Handle allocate(int64_t bytes) = 0;
  /// Host memory that the device copies from and to at full speed.
  virtual Handle allocate_pinned(int64_t bytes) = 0;
  /// The address of memory that the caller holds on this device; `InputError` if it is not there.
  virtual Address adopt(void* pointer) = 0;
  /// A pointer or buffer object that the caller's own code can use.
  virtual Handle expose(Address address, int64_t bytes) = 0;

  /// The kernel `name` of `source`. A `DeviceError` holds the compiler's messages.
  virtual Handle compile(const std::string& source, const std::string& name,
                         int64_t shared_bytes) = 0;
  virtual std::unique_ptr<Queue> make_queue() = 0;

 protected:
  DeviceDescription description_;
  Target target_;
};

/// A device as a driver lists it. Listing costs less than opening.
struct Offer {
  DeviceDescription description;
  std::unique_ptr<Context> (*open)(const DeviceDescription&, int ordinal) = nullptr;
  int ordinal = 0;
};

// These throw `DeviceError` if the driver is unusable.
std::vector<Offer> cuda_offers();
std::vector<Offer> opencl_offers();

}  // namespace pippin::gpu

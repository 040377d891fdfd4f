#include "gpu/program.h"

#include <unordered_map>

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "base/fail.h"
#include "base/hash.h"
#include "base/threads.h"
#include "gpu/ports.h"

namespace pippin::gpu {
namespace {

// A prediction estimated to take longer than this goes step by step, so that it can be cancelled.
constexpr double kLongSeconds = 0.25;

// Weights in device memory. Programs of one model share them through its weight store.
struct Uploaded {
  Handle block;
  Address address;
};

class GpuProgram final : public plan::Program {
 public:
  GpuProgram(Schedule given, Context& device, int thread_count, graph::WeightStore& store)
      : schedule(std::move(given)), context(device), threads(thread_count) {
    describe();
    compile();
    upload(store);
  }

  const Plan& plan() const override { return plan_; }
  std::unique_ptr<plan::Executor> make_executor() const override;

  Schedule schedule;  // Without the kernels' sources and the weights' recipes.
  Context& context;
  int threads;
  double seconds = 0;
  std::vector<Handle> kernels;  // Of all tasks, in order.
  std::map<int, std::shared_ptr<const Uploaded>> weights;

 private:
  void describe() {
    for (const Task& task : schedule.tasks) {
      Step& step = plan_.steps.emplace_back();
      step.layers = task.layers;
      step.device = Device::gpu;
      step.kernel = task.callback ? "custom callback" : task.summary;
      if (!task.kernels.empty() && !task.kernels[0].detail.empty()) {
        step.kernel += fmt::format(" ({})", task.kernels[0].detail);
      }
      step.weight_bytes = task.weight_bytes;
      step.live_bytes = task.live_bytes;
      step.estimated_seconds = task.seconds;
      seconds += task.seconds;
    }
    plan_.weight_bytes = schedule.weight_bytes;
    plan_.arena_bytes = schedule.arena_bytes;
    plan_.gpu_bytes = schedule.weight_bytes + schedule.arena_bytes;
    plan_.peak_bytes = schedule.peak_bytes();
    plan_.gpu = context.description().id;
    plan_.threads = threads;
  }

  void compile() {
    struct Job {
      const Task* task;
      const Kernel* kernel;
      Handle result;
    };
    std::vector<Job> jobs;
    std::unordered_map<std::string_view, size_t> by_source;
    for (const Task& task : schedule.tasks) {
      for (const Kernel& kernel : task.kernels) {
        if (by_source.emplace(kernel.source, 0).second) jobs.push_back({&task, &kernel});
      }
    }
    // The longest first, so that the threads end together.
    std::ranges::sort(jobs, std::greater(),
                      [](const Job& job) { return job.kernel->source.size(); });
    for (size_t i = 0; i < jobs.size(); ++i) by_source[jobs[i].kernel->source] = i;
    parallel_for(std::ssize(jobs), threads, [&](int64_t i, int) {
      const Kernel& kernel = *jobs[i].kernel;
      try {
        jobs[i].result = context.compile(kernel.source, kernel.name, kernel.shared_bytes);
      } catch (const DeviceError& error) {
        fail<DeviceError>("the GPU code of layer '{}' doesn't compile for {}:\n{}",
                          fmt::join(jobs[i].task->layers, "', '"), context.description().id,
                          error.what());
      }
    });
    for (const Task& task : schedule.tasks) {
      for (const Kernel& kernel : task.kernels) {
        kernels.push_back(jobs[by_source.at(kernel.source)].result);
      }
    }
    for (Task& task : schedule.tasks) {
      for (Kernel& kernel : task.kernels) std::string().swap(kernel.source);
    }
  }

  void upload(graph::WeightStore& store) {
    std::vector<std::pair<const graph::Packing*, std::shared_ptr<Uploaded>>> missing;
    int64_t total = 0;
    for (auto& [id, packing] : schedule.weights) {
      packing.key = hash_of(packing.key, hash_bytes(context.description().id));
      weights[id] = std::reinterpret_pointer_cast<const Uploaded>(store.find(packing));
      if (weights[id]) continue;
      const auto fresh = std::make_shared<Uploaded>(Uploaded{{}, {nullptr, total}});
      weights[id] = missing.emplace_back(&packing, fresh).second;
      total += round_up(packing.bytes, kDeviceAlignment);
    }
    const Handle block = context.allocate(total);
    std::vector<std::unique_ptr<Queue>> queues(threads);
    parallel_for(std::ssize(missing), threads, [&](int64_t i, int slot) {
      const auto& [packing, uploaded] = missing[i];
      uploaded->block = block;
      uploaded->address.memory = block.get();
      if (packing->bytes == 0) return;
      const Buffer packed(packing->bytes);
      packing->fill(packed.data());
      if (!queues[slot]) queues[slot] = context.make_queue();
      queues[slot]->upload(uploaded->address, packed.data(), packed.size());
      queues[slot]->finish();
    });
    for (const auto& [packing, uploaded] : missing) {
      store.keep(*packing, std::reinterpret_pointer_cast<const std::byte>(uploaded));
    }
    schedule.weights.clear();
  }

  Plan plan_;
};

class GpuExecutor final : public plan::Executor {
 public:
  explicit GpuExecutor(const GpuProgram& program)
      : program_(program),
        schedule_(program.schedule),
        arena_(program.context.allocate(schedule_.arena_bytes)),
        queue_(program.context.make_queue()) {
    for (const auto& [id, offset] : schedule_.offsets) addresses_[id] = {arena_.get(), offset};
    for (const auto& [id, uploaded] : program.weights) addresses_[id] = uploaded->address;
    for (const auto* ports : {&schedule_.inputs, &schedule_.outputs}) {
      for (const Binding& port : *ports) {
        movers_.emplace_back(program.context, port, addresses_[port.array.id], program.threads);
      }
    }
    auto compiled = program.kernels.begin();
    for (const Task& task : schedule_.tasks) {
      first_launches_.push_back(launches_.size());
      for (const Kernel& kernel : task.kernels) {
        launches_.insert(launches_.end(), kernel.turns,
                         {(compiled++)->get(), kernel.groups, kernel.threads, kernel.shared_bytes,
                          std::vector<Address>(kernel.arrays.size())});
      }
    }
    first_launches_.push_back(launches_.size());
  }

  void run(std::span<const ArrayView> inputs, std::span<const ArrayView> outputs,
           const plan::RunControl& control) override {
    bool on_host = false;
    size_t number = 0;
    for (const bool output : {false, true}) {
      for (size_t i = 0; i < (output ? outputs : inputs).size(); ++i) {
        const ArrayView& view = (output ? outputs : inputs)[i];
        const Address address = movers_[number++].place(view);
        Address& known = addresses_[(output ? schedule_.outputs : schedule_.inputs)[i].array.id];
        if (std::exchange(known, address) != address) bound_ = false;
        on_host = on_host || view.device == Device::cpu;
      }
    }
    if (!bound_) bind();

    queue_->begin(control.stream);
    try {
      for (size_t i = 0; i < inputs.size(); ++i) movers_[i].send(*queue_, inputs[i]);
      if (!control.step_seconds.empty() ||
          (control.progress != nullptr && program_.seconds > kLongSeconds)) {
        run_stepwise(control);
      } else {
        run_batches();
      }
      for (size_t i = 0; i < outputs.size(); ++i) {
        movers_[inputs.size() + i].fetch(*queue_, outputs[i]);
      }
    } catch (...) {
      queue_->finish();  // What is under way uses the caller's memory.
      throw;
    }
    if (control.stream != nullptr && !on_host) return queue_->leave();
    queue_->finish();
    for (size_t i = 0; i < outputs.size(); ++i) movers_[inputs.size() + i].deliver(outputs[i]);
  }

 private:
  // The views that a custom layer's callback gets: its inputs, then its outputs.
  struct Exposed {
    std::vector<Handle> handles;
    std::vector<ArrayView> views;
  };

  void bind() {
    auto launch = launches_.begin();
    for (const Task& task : schedule_.tasks) {
      for (const Kernel& kernel : task.kernels) {
        for (int64_t turn = 0; turn < kernel.turns; ++turn, ++launch) {
          std::ranges::transform(kernel.arrays, launch->buffers.begin(),
                                 [&](int id) { return addresses_[id]; });
          if (turn > 0) launch->buffers[0].offset += turn * graph::kHeldBytes;
        }
      }
      if (!task.callback) continue;
      Exposed& exposed = exposed_[&task];
      exposed.handles.clear();
      exposed.views.clear();
      for (const auto* tensors : {&task.inputs, &task.outputs}) {
        for (const auto& [name, array, shape, strides] : *tensors) {
          exposed.handles.push_back(program_.context.expose(addresses_[array.id], array.bytes()));
          exposed.views.push_back(
              {exposed.handles.back().get(), array.element, shape, strides, Device::gpu});
        }
      }
    }
    bound_ = true;
  }

  void call_back(const Task& task) {
    const std::span<const ArrayView> views = exposed_.at(&task).views;
    queue_->with_stream([&](void* stream) {
      task.callback->code.gpu(views.first(task.inputs.size()), views.last(task.outputs.size()),
                              task.callback->layer, stream);
    });
  }

  std::span<const Launch> launches_of(size_t first_task, size_t end_task) const {
    return {launches_.data() + first_launches_[first_task],
            launches_.data() + first_launches_[end_task]};
  }

  // All that lies between two callbacks is one batch.
  void run_batches() {
    const std::vector<Task>& tasks = schedule_.tasks;
    for (size_t first = 0, batch = 0; first < tasks.size();) {
      size_t last = first;
      while (last + 1 < tasks.size() && !tasks[last].callback) ++last;
      queue_->replay(batch++, launches_of(first, last + 1));
      if (tasks[last].callback) call_back(tasks[last]);
      first = last + 1;
    }
  }

  void run_stepwise(const plan::RunControl& control) {
    double done = 0;
    for (size_t i = 0; i < schedule_.tasks.size(); ++i) {
      const Task& task = schedule_.tasks[i];
      if (control.progress != nullptr) (*control.progress)(done / program_.seconds);
      const double seconds = queue_->time([&] {
        for (const Launch& launch : launches_of(i, i + 1)) queue_->launch(launch);
        if (task.callback) call_back(task);
      });
      if (!control.step_seconds.empty()) control.step_seconds[i] = seconds;
      done += task.seconds;
    }
  }

  const GpuProgram& program_;
  const Schedule& schedule_;
  Handle arena_;
  std::unordered_map<int, Address> addresses_;  // By array.
  std::vector<PortMover> movers_;               // Of the inputs, then the outputs.
  std::vector<Launch> launches_;
  std::vector<size_t> first_launches_;  // By task, and then the end.
  std::map<const Task*, Exposed> exposed_;
  bool bound_ = false;
  std::unique_ptr<Queue> queue_;  // Last, so that its work ends before the memory goes.
};

std::unique_ptr<plan::Executor> GpuProgram::make_executor() const {
  return std::make_unique<GpuExecutor>(*this);
}

}  // namespace

std::unique_ptr<plan::Program> make_program(Schedule schedule, Context& context, int threads,
                                            graph::WeightStore& weights) {
  return std::make_unique<GpuProgram>(std::move(schedule), context, threads, weights);
}

}  // namespace pippin::gpu

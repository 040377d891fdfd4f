#include "gpu/program.h"

#include <unordered_map>

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "base/fail.h"
#include "base/hash.h"
#include "base/threads.h"
#include "gpu/executor.h"

namespace pippin::gpu {
namespace {

class GpuProgram final : public plan::Program {
 public:
  GpuProgram(Schedule schedule, Context& context, int threads, graph::WeightStore& store)
      : loaded_{std::move(schedule), context, threads} {
    describe();
    compile();
    upload(store);
  }

  const Plan& plan() const override { return plan_; }
  std::unique_ptr<plan::Executor> make_executor() const override {
    return gpu::make_executor(loaded_);
  }

 private:
  void describe() {
    const Schedule& schedule = loaded_.schedule;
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
      loaded_.seconds += task.seconds;
    }
    plan_.weight_bytes = schedule.weight_bytes;
    plan_.arena_bytes = schedule.arena_bytes;
    plan_.gpu_bytes = schedule.device_bytes();
    plan_.peak_bytes = schedule.peak_bytes();
    plan_.gpu = loaded_.context.description().id;
    plan_.threads = loaded_.threads;
  }

  void compile() {
    struct Job {
      const Task* task;
      const Kernel* kernel;
      Handle result;
    };
    Context& context = loaded_.context;
    std::vector<Task*> tasks;
    for (Task& task : loaded_.schedule.tasks) tasks.push_back(&task);
    tasks.push_back(&loaded_.schedule.state_writes);
    std::vector<Job> jobs;
    std::unordered_map<std::string_view, size_t> by_source;
    for (const Task* task : tasks) {
      for (const Kernel& kernel : task->kernels) {
        if (by_source.emplace(kernel.source, 0).second) jobs.push_back({task, &kernel});
      }
    }
    // The longest first, so that the threads end together.
    std::ranges::sort(jobs, std::greater(),
                      [](const Job& job) { return job.kernel->source.size(); });
    for (size_t i = 0; i < jobs.size(); ++i) by_source[jobs[i].kernel->source] = i;
    parallel_for(std::ssize(jobs), loaded_.threads, [&](int64_t i, int) {
      const Kernel& kernel = *jobs[i].kernel;
      try {
        jobs[i].result = context.compile(kernel.source, kernel.name, kernel.shared_bytes);
      } catch (const DeviceError& error) {
        fail<DeviceError>("the GPU code of layer '{}' doesn't compile for {}:\n{}",
                          fmt::join(jobs[i].task->layers, "', '"), context.description().id,
                          error.what());
      }
    });
    for (const Task* task : tasks) {
      for (const Kernel& kernel : task->kernels) {
        loaded_.kernels.push_back(jobs[by_source.at(kernel.source)].result);
      }
    }
    for (Task* task : tasks) {
      for (Kernel& kernel : task->kernels) std::string().swap(kernel.source);
    }
  }

  void upload(graph::WeightStore& store) {
    Context& context = loaded_.context;
    auto& weights = loaded_.weights;
    std::vector<std::pair<int, std::shared_ptr<Uploaded>>> missing;
    int64_t total = 0;
    for (auto& [id, packing] : loaded_.schedule.weights) {
      packing.key = hash_of(packing.key, hash_bytes(context.description().id));
      weights[id] = std::reinterpret_pointer_cast<const Uploaded>(store.find(packing));
      if (weights[id]) continue;
      const auto fresh = std::make_shared<Uploaded>(Uploaded{{}, {nullptr, total}});
      missing.emplace_back(id, fresh);
      total += round_up(packing.bytes, kDeviceAlignment);
    }
    const Handle block = context.allocate(total);
    std::vector<std::unique_ptr<Queue>> queues(loaded_.threads);
    parallel_for(std::ssize(missing), loaded_.threads, [&](int64_t i, int slot) {
      const auto& [id, uploaded] = missing[i];
      const graph::Packing& packing = loaded_.schedule.weights.at(id);
      uploaded->block = block;
      uploaded->address.memory = block.get();
      if (packing.bytes == 0) return;
      const Buffer packed(packing.bytes);
      packing.fill(packed.data());
      if (!queues[slot]) queues[slot] = context.make_queue();
      queues[slot]->upload(uploaded->address, packed.data(), packed.size());
      queues[slot]->finish();
    });
    for (const auto& [id, uploaded] : missing) {
      weights[id] = std::reinterpret_pointer_cast<const Uploaded>(
          store.keep(loaded_.schedule.weights.at(id),
                     std::reinterpret_pointer_cast<const std::byte>(uploaded)));
    }
    loaded_.schedule.weights.clear();
  }

  Loaded loaded_;
  Plan plan_;
};

}  // namespace

std::unique_ptr<plan::Program> make_program(Schedule schedule, Context& context, int threads,
                                            graph::WeightStore& weights) {
  return std::make_unique<GpuProgram>(std::move(schedule), context, threads, weights);
}

}  // namespace pippin::gpu

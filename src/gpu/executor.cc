#include "gpu/executor.h"

#include "gpu/ports.h"

namespace pippin::gpu {
namespace {

// A prediction estimated to take longer than this goes step by step, so that it can be cancelled.
constexpr double kLongSeconds = 0.25;

class GpuExecutor final : public plan::Executor {
 public:
  explicit GpuExecutor(const Loaded& program)
      : program_(program),
        schedule_(program.schedule),
        arena_(program.context.allocate(schedule_.arena_bytes)),
        addresses_(schedule_.array_count),
        inputs_(program.context, schedule_, false, arena_.get(), program.threads),
        outputs_(program.context, schedule_, true, arena_.get(), program.threads),
        queue_(program.context.make_queue()) {
    for (const auto& [id, offset] : schedule_.offsets) addresses_[id] = {arena_.get(), offset};
    for (const auto& [id, uploaded] : program.weights) addresses_[id] = uploaded->address;
    for (const Task& task : schedule_.tasks) tasks_.push_back(&task);
    tasks_.push_back(&schedule_.state_writes);
    auto compiled = program.kernels.begin();
    for (const Task* task : tasks_) {
      first_launches_.push_back(launches_.size());
      for (const Kernel& kernel : task->kernels) {
        launches_.insert(launches_.end(), kernel.turns,
                         {(compiled++)->get(), kernel.groups, kernel.threads, kernel.shared_bytes,
                          std::vector<Address>(kernel.arrays.size())});
      }
    }
    first_launches_.push_back(launches_.size());
  }

  void run(std::span<const ArrayView> inputs, std::span<const ArrayView> outputs,
           const plan::RunControl& control) override {
    if (inputs_.place(inputs, addresses_)) bound_ = false;
    if (outputs_.place(outputs, addresses_)) bound_ = false;
    if (!bound_) bind();

    queue_->begin(control.stream);
    try {
      inputs_.send(*queue_, inputs);
      if (!control.step_seconds.empty() ||
          (control.progress != nullptr && program_.seconds > kLongSeconds)) {
        run_stepwise(control);
      } else {
        run_batches();
      }
      outputs_.fetch(*queue_, outputs);
    } catch (...) {
      queue_->finish();  // What is under way uses the caller's memory.
      throw;
    }
    const auto on_gpu = [](const ArrayView& view) { return view.device == Device::gpu; };
    if (control.stream != nullptr && std::ranges::all_of(inputs, on_gpu) &&
        std::ranges::all_of(outputs, on_gpu)) {
      return queue_->leave();
    }
    queue_->finish();
    outputs_.deliver(outputs);
  }

  bool take_state(size_t input, plan::StateTensor& state) override {
    if (!schedule_.inputs[input].is_state) return false;
    inputs_.take_state(input, state, *queue_);
    for (size_t i = 0; i < schedule_.outputs.size(); ++i) {
      if (writes_block(i)) outputs_.leave_alone(i);
    }
    return true;
  }
  bool writes_block(size_t output) const override { return schedule_.outputs[output].is_state; }
  void write_blocks() override {
    if (schedule_.state_writes.kernels.empty()) return;
    queue_->replay(0, launches_of(tasks_.size() - 1, tasks_.size()));
    queue_->finish();
  }

 private:
  // The views that a custom layer's callback gets: its inputs, then its outputs.
  struct Exposed {
    std::vector<Handle> handles;
    std::vector<ArrayView> views;
  };

  void bind() {
    auto launch = launches_.begin();
    for (const Task* each : tasks_) {
      const Task& task = *each;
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
        for (const Binding& tensor : *tensors) {
          const Array& array = tensor.array;
          exposed.handles.push_back(program_.context.expose(addresses_[array.id], array.bytes()));
          exposed.views.push_back({exposed.handles.back().get(), array.element, tensor.shape,
                                   tensor.strides, Device::gpu});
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

  // All that lies between two callbacks is one batch. Batch 0 is the state's writes.
  void run_batches() {
    const std::vector<Task>& tasks = schedule_.tasks;
    for (size_t first = 0, batch = 1; first < tasks.size();) {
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

  const Loaded& program_;
  const Schedule& schedule_;
  Handle arena_;
  std::vector<Address> addresses_;  // By array.
  Ports inputs_;
  Ports outputs_;
  std::vector<const Task*> tasks_;  // The steps, and then the state's writes.
  std::vector<Launch> launches_;
  std::vector<size_t> first_launches_;  // By task, and then the end.
  std::map<const Task*, Exposed> exposed_;
  bool bound_ = false;
  std::unique_ptr<Queue> queue_;  // Last, so that its work ends before the memory goes.
};

}  // namespace

std::unique_ptr<plan::Executor> make_executor(const Loaded& program) {
  return std::make_unique<GpuExecutor>(program);
}

}  // namespace pippin::gpu

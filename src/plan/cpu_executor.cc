#include "plan/cpu_executor.h"

#include <atomic>
#include <chrono>
#include <cstring>

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "base/fail.h"
#include "base/threads.h"
#include "cpu/machine.h"
#include "plan/sweep.h"

namespace pippin::plan {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kProgressInterval{20};

// Whether the caller's memory can stand for a tensor, seen through this access.
bool can_stand_for(const ArrayView& view, const Tensor& tensor, const Access& access) {
  for (int axis = 0; axis < view.shape.rank(); ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] != access.strides()[axis]) return false;
  }
  return view.dtype == tensor.dtype;
}

// Drops the first `dropped` rows of a window, and moves the next `kept` to its start.
void slide(const Link& link, std::byte* window, int64_t dropped, int64_t kept) {
  const int64_t row = link.window_strides[link.axis] * graph::kHeldBytes;
  const int64_t block = row * link.window[link.axis];
  const std::byte* end = window + link.window.elements() * graph::kHeldBytes;
  for (; kept > 0 && window != end; window += block) {
    std::memmove(window, window + dropped * row, kept * row);
  }
}

class CpuExecutor final : public Executor {
 public:
  CpuExecutor(const Schedule& schedule, std::span<const graph::WeightStore::Packed> weights)
      : schedule_(schedule),
        flow_(*schedule.flow),
        arena_(schedule.arena_bytes),
        streaming_bytes_(cpu::shared_cache_bytes()) {
    for (size_t id = 0; id < flow_.tensors.size(); ++id) {
      const Tensor& tensor = flow_.tensors[id];
      std::byte* base =
          schedule.offsets[id] != kNone ? arena_.data() + schedule.offsets[id] : nullptr;
      if (tensor.home == Tensor::Home::weights)
        base = const_cast<std::byte*>(weights[tensor.index].get());
      planned_bases_.push_back(base);
    }
    bases_ = planned_bases_;
    skipped_.resize(flow_.jobs.size());

    size_t links = 0;
    size_t operands = 0;
    for (const Pass& pass : schedule.passes) {
      links = std::max(links, pass.chain.links.size());
      for (const Link& link : pass.chain.links) {
        operands = std::max(operands, link.job->inputs.size() + link.job->outputs.size());
      }
      note_direct_export(pass.chain);
    }
    for (int slot = 0; slot < schedule.threads; ++slot) {
      workers_.push_back({nullptr, std::vector<Sweep::Place>(links), std::vector<Shape>(links),
                          std::vector<ArrayView>(operands)});
    }
    reserve_threads(schedule.max_threads);
  }

  void run(std::span<const ArrayView> inputs, std::span<const ArrayView> outputs,
           const RunControl& control) override {
    bind(inputs, outputs);
    progress_ = control.progress;
    cycles_done_ = 0;
    next_report_ = {};
    stopping_.store(false, std::memory_order_relaxed);
    for (size_t step = 0; step < schedule_.passes.size(); ++step) {
      const Pass& pass = schedule_.passes[step];
      const Clock::time_point start =
          control.step_seconds.empty() ? Clock::time_point() : Clock::now();
      if (progress_ != nullptr) report(0);
      run_pass(pass);
      cycles_done_ += pass.chain.cycles;
      if (!control.step_seconds.empty()) {
        control.step_seconds[step] = std::chrono::duration<double>(Clock::now() - start).count();
      }
    }
    if (progress_ != nullptr) (*progress_)(1);
  }

 private:
  struct alignas(kCacheLine) Worker {
    std::byte* workspace;
    std::vector<Sweep::Place> places;
    std::vector<Shape> origins;  // Per link: the index that its window begins with.
    std::vector<ArrayView> views;
  };

  bool is_skipped(const Job& job) const { return skipped_[&job - flow_.jobs.data()] != 0; }

  // An output can be made in the caller's memory if the copy would move all of a tensor, and no two
  // threads would write one element.
  void note_direct_export(const Chain& chain) {
    const Job& job = *chain.last().job;
    if (chain.last().output->home != Tensor::Home::output) return;
    const Access& access = job.inputs.front();
    const Tensor& tensor = flow_.tensors[access.tensor()];
    const Shape dense = strides_in(order_of(access.shape(), access.strides()), access.shape());
    const bool is_all =
        access.shape().elements() == tensor.shape.elements() &&
        can_stand_for({nullptr, tensor.dtype, access.shape(), dense}, tensor, access);
    const bool made_once =
        chain.links.size() == 1 ||
        (chain.tiles_share_nothing && tensor.readers.size() == 1 &&
         flow_.jobs[tensor.producer].moments == kNone && tensor.narrowing == kNone);
    if (is_all && made_once && tensor.home == Tensor::Home::arena) {
      direct_exports_.push_back(static_cast<int>(&job - flow_.jobs.data()));
    }
  }

  void bind(std::span<const ArrayView> inputs, std::span<const ArrayView> outputs) {
    inputs_ = inputs;
    outputs_ = outputs;
    for (const std::span<const ArrayView> views : {inputs, outputs}) {
      for (const ArrayView& view : views) {
        if (view.device != Device::cpu)
          fail<InputError>(
              "an array is in GPU memory, but its layer runs on the CPU: load the model with "
              "compute_units \"gpu\"");
      }
    }
    for (const int job : direct_exports_) {
      const int tensor = flow_.jobs[job].inputs.front().tensor();
      bases_[tensor] = planned_bases_[tensor];
    }
    for (size_t port = 0; port < inputs.size(); ++port) {
      const int job = flow_.imports[port];
      if (job == kNone) continue;
      const int tensor = flow_.jobs[job].outputs.front();
      const Tensor& inside = flow_.tensors[tensor];
      bases_[tensor] = planned_bases_[tensor];
      stand_in(job, inputs[port], tensor, {tensor, inside.shape, inside.strides});
    }
    for (const int job : direct_exports_) {
      const Access& access = flow_.jobs[job].inputs.front();
      stand_in(job, outputs[flow_.tensors[flow_.jobs[job].outputs.front()].index], access.tensor(),
               access);
    }
  }

  // Puts the caller's memory in a tensor's place if it suits, and then skips the copy.
  void stand_in(int copy, const ArrayView& view, int tensor, const Access& access) {
    const bool suits = bases_[tensor] == planned_bases_[tensor] &&
                       can_stand_for(view, flow_.tensors[tensor], access);
    skipped_[copy] = suits ? 1 : 0;
    if (suits) bases_[tensor] = static_cast<std::byte*>(view.data);
  }

  Worker& worker_for(const Pass& pass, int slot) {
    workers_[slot].workspace = arena_.data() + pass.workspace_offset + slot * pass.workspace_stride;
    return workers_[slot];
  }

  void run_pass(const Pass& pass) {
    const Chain& chain = pass.chain;
    if (chain.links.size() == 1 && chain.moments == kNone) {
      if (is_skipped(*chain.last().job)) return;
      if (chain.tiling.tile == chain.shape()) {
        return call(chain, 0, Box::whole(chain.shape()), worker_for(pass, 0),
                    schedule_.max_threads);
      }
    }
    const int64_t tiles = chain.tiles();
    const int64_t wave = pass.waves == Pass::Waves::none ? tiles : chain.tiling.wave;
    const int64_t waves = ceil_div(tiles, wave);
    elements_done_.store(0, std::memory_order_relaxed);
    for (int64_t i = 0; i < waves; ++i) {
      const int64_t first = (pass.waves == Pass::Waves::backwards ? waves - 1 - i : i) * wave;
      parallel_for(std::min(wave, tiles - first), chain.tiling.threads,
                   [&](int64_t task, int slot) { run_tile(pass, first + task, slot); });
    }
    if (chain.moments != kNone) {
      ArrayView result;
      view_whole(chain.writes.front(), result);
      chain.statistics().finish(arena_.data() + pass.tally_offset, result);
    }
  }

  void run_tile(const Pass& pass, int64_t tile, int slot) {
    const Chain& chain = pass.chain;
    Worker& worker = worker_for(pass, slot);
    Sweep sweep(chain, chain.tile(tile), worker.places);
    for (size_t link = 0; link < chain.links.size(); ++link)
      worker.origins[link] = worker.places[link].total.begin;
    std::optional<cpu::Moments> moments;
    std::byte* tallies = arena_.data() + pass.tally_offset;
    if (chain.moments != kNone)
      moments.emplace(chain.statistics()).start(tallies, tile, chain.tile(tile));

    sweep.run([&](int index, const Box& box) {
      const Link& link = chain.links[index];
      if (stopping_.load(std::memory_order_relaxed)) return;
      if (!is_skipped(*link.job)) {
        if (bases_[link.job->outputs.front()] == nullptr && link.windowed)
          make_room(sweep, link, index, box, worker);
        call(chain, index, box, worker, 1);
      }
      if (&link != &chain.last()) return;
      if (moments) {
        view_output(chain, chain.moments, worker, worker.views.front());
        moments->add(tallies, tile, worker.views.front(), box);
      }
      if (progress_ == nullptr) return;
      const int64_t done = elements_done_ += box.elements();
      if (slot == 0) {
        report(chain.cycles * static_cast<double>(done) /
               static_cast<double>(chain.shape().elements()));
      }
    });
  }

  static void make_room(const Sweep& sweep, const Link& link, int index, const Box& box,
                        Worker& worker) {
    int64_t& origin = worker.origins[index][link.axis];
    if (box.end[link.axis] - origin <= link.window[link.axis]) return;
    const int64_t first = sweep.first_needed(index);
    require<Error>(box.end[link.axis] - first <= link.window[link.axis],
                   "internal fault: the window of a {} kernel is too small", link.traits().name);
    slide(link, worker.workspace + link.window_offset, first - origin,
          box.begin[link.axis] - first);
    origin = first;
  }

  void call(const Chain& chain, int index, const Box& box, Worker& worker, int threads) {
    const Link& link = chain.links[index];
    const Job& job = *link.job;
    const std::span views(worker.views.data(), job.inputs.size() + job.outputs.size());
    for (size_t i = 0; i < job.inputs.size(); ++i)
      view_input(chain, job.inputs[i], link.sources[i], worker, views[i]);
    view_output(chain, index, worker, views[job.inputs.size()]);
    for (size_t i = 1; i < job.outputs.size(); ++i)
      view_whole(job.outputs[i], views[job.inputs.size() + i]);

    const int output = job.outputs.front();
    const bool leaves =
        link.output->home == Tensor::Home::output || (link.windowed && bases_[output] != nullptr);
    job.kernel->run({box, views.first(job.inputs.size()), views.subspan(job.inputs.size()),
                     job.packed != kNone ? bases_[job.packed] : nullptr,
                     worker.workspace + chain.scratch_offset, threads,
                     leaves && link.output->bytes() > streaming_bytes_});
  }

  void view_whole(int id, ArrayView& view) const {
    const Tensor& tensor = flow_.tensors[id];
    if (tensor.home == Tensor::Home::output) {
      view = outputs_[tensor.index];
    } else {
      view = {bases_[id], tensor.dtype, tensor.shape, tensor.strides};
    }
  }

  // Where index zero of a link's output would be, if its window reached that far.
  static float* window_zero(const Link& link, const Shape& origin, const Worker& worker) {
    int64_t offset = 0;
    for (int axis = 0; axis < origin.rank(); ++axis)
      offset += origin[axis] * link.window_strides[axis];
    return reinterpret_cast<float*>(worker.workspace + link.window_offset) - offset;
  }

  void view_output(const Chain& chain, int index, const Worker& worker, ArrayView& view) const {
    const Link& link = chain.links[index];
    view_whole(link.job->outputs.front(), view);
    if (!link.windowed || view.data != nullptr) return;
    view.data = window_zero(link, worker.origins[index], worker);
    view.strides = link.window_strides;
  }

  void view_input(const Chain& chain, const Access& access, int source, const Worker& worker,
                  ArrayView& view) const {
    view.shape = access.shape();
    view.data = nullptr;
    if (access.tensor() == kNone) return;
    const Tensor& tensor = flow_.tensors[access.tensor()];
    view.dtype = tensor.dtype;
    if (tensor.home == Tensor::Home::input) {
      view = inputs_[tensor.index];
    } else if (std::byte* base = bases_[access.tensor()]; base != nullptr || source == kNone) {
      view.data = base + access.offset() * graph::kHeldBytes;
      view.strides = access.strides();
    } else {
      const Link& link = chain.links[source];
      view.data = window_zero(link, worker.origins[source], worker) +
                  access.locate(link.window_strides, view.strides);
    }
  }

  void report(double cycles_in_step) {
    const Clock::time_point now = Clock::now();
    if (now < next_report_) return;
    next_report_ = now + kProgressInterval;
    try {
      (*progress_)(std::min((cycles_done_ + cycles_in_step) / schedule_.cycles, 1.0));
    } catch (...) {
      stopping_ = true;
      throw;
    }
  }

  const Schedule& schedule_;
  const Dataflow& flow_;
  Buffer arena_;
  int64_t streaming_bytes_;
  std::vector<std::byte*> planned_bases_;  // Per tensor; null if it is never whole.
  std::vector<int> direct_exports_;
  std::vector<Worker> workers_;

  // Of the current run.
  std::span<const ArrayView> inputs_;
  std::span<const ArrayView> outputs_;
  std::vector<std::byte*> bases_;
  std::vector<uint8_t> skipped_;  // Per job.
  const std::function<void(double)>* progress_ = nullptr;
  Clock::time_point next_report_;
  double cycles_done_ = 0;
  std::atomic<int64_t> elements_done_ = 0;
  std::atomic<bool> stopping_ = false;
};

}  // namespace

std::unique_ptr<Executor> make_cpu_executor(const Schedule& schedule,
                                            std::span<const graph::WeightStore::Packed> weights) {
  return std::make_unique<CpuExecutor>(schedule, weights);
}

}  // namespace pippin::plan

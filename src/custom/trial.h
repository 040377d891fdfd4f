#pragma once

#include <functional>

#include "custom/op.h"
#include "pippin/check.h"

namespace pippin::custom {

/// What one run of a layer's code left behind.
struct Trial {
  std::vector<Tensor> outputs;
  std::vector<Tensor> inputs;  ///< As they were afterwards.
  /// Per output: the elements that it wrote outside the buffer, as offsets from its first.
  std::vector<std::vector<int64_t>> stray_writes;
};

/// Runs the code once on copies of `inputs`, with the outputs and `kGuardElements` on either side
/// of each set to the bits `fill` beforehand.
using TrialRunner = std::function<Trial(std::span<const Tensor> inputs, uint32_t fill)>;

inline constexpr int64_t kGuardElements = 1 << 16;

TrialRunner cpu_runner(const Custom& op);

/// Gives the first way in which the code that `run` runs breaks its contract: it strays, changes
/// its inputs, leaves output unwritten, is unsteady, or, unless `expected` is empty, gives other
/// values.
std::optional<Finding> find_fault(const Custom& op, const TrialRunner& run,
                                  const std::string& device, std::span<const Tensor> inputs,
                                  std::span<const Tensor> expected);

/// Tries code for another device against the CPU code, on two sets of seeded data and the layer's
/// weights.
std::optional<Finding> find_disagreement(const Custom& op, const TrialRunner& run,
                                         const std::string& device,
                                         std::span<const Type> data_inputs,
                                         std::span<const Tensor> weights);

/// Throws `DeviceError` with what `find_disagreement` finds.
void require_agreement(const Custom& op, const TrialRunner& run, const std::string& device,
                       std::span<const Type> data_inputs, std::span<const Tensor> weights);

}  // namespace pippin::custom

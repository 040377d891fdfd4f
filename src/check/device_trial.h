#pragma once

#include "check/compiled.h"
#include "check/difference.h"
#include "check/subgraph.h"

namespace pippin::checking {

/// Compares what one device makes of parts of a graph with the reference.
class DeviceTrial {
 public:
  DeviceTrial(const Outline& outline, const Target& target) : outline_(outline), target_(target) {}

  const std::string& name() const { return target_.name; }
  const Options& options() const { return target_.options; }

  /// The graph in the stretches that the device's plan runs as one step. Layers with the user's
  /// code are left out.
  std::vector<Stretch> steps() const;

  /// Runs a step on the reference's inputs. If it is wrong, blames each layer that is wrong alone,
  /// or else the first that is wrong when fused with those before it.
  std::vector<Finding> try_step(Stretch step, std::span<const Tensor> inputs,
                                std::span<const Tensor> expected) const;

  /// Runs the whole plan on `inputs` before and after other data, which must not show.
  std::optional<Finding> try_repeat(std::span<const Tensor> inputs) const;

 private:
  std::optional<Finding> compare(Stretch stretch, std::span<const Tensor> inputs,
                                 std::span<const Tensor> expected) const;

  const Outline& outline_;
  const Target& target_;
};

}  // namespace pippin::checking

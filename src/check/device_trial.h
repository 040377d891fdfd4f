#pragma once

#include "check/difference.h"
#include "check/subgraph.h"
#include "pippin/options.h"
#include "pippin/plan.h"

namespace pippin::checking {

/// Compares what one device makes of parts of a graph with the reference.
class DeviceTrial {
 public:
  /// `options` choose the device, and `name` is what findings call it.
  DeviceTrial(const Outline& outline, Options options, std::string name)
      : outline_(outline), options_(std::move(options)), name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  const Options& options() const { return options_; }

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
  Options options_;
  std::string name_;
};

}  // namespace pippin::checking

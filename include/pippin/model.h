#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "pippin/description.h"
#include "pippin/feature.h"
#include "pippin/options.h"
#include "pippin/plan.h"

namespace pippin {
namespace runtime {
class LoadedModel;
class Runner;
}  // namespace runtime

/// Shapes by input name; a picture's is (height, width).
using Shapes = std::map<std::string, Shape, std::less<>>;

/// The optional extras of one prediction.
struct PredictOptions {
  /// Called now and then on the calling thread with the share done, from 0 to 1. Returning false
  /// ends the prediction with `Cancelled`; what it throws reaches the caller.
  std::function<bool(double)> progress;

  /// If set, gets the measured seconds of each step of the plan for these inputs.
  std::vector<double>* step_seconds = nullptr;
};

/// Makes one prediction at a time, in an arena of its own. It keeps its model alive.
class PIPPIN_API Session {
 public:
  explicit Session(std::unique_ptr<runtime::Runner> runner);
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  /// Writes into the arrays and pictures that `outputs` holds, and adds the outputs that it lacks.
  /// A buffer that doesn't suit is an error, never replaced. A repeat with the same input shapes
  /// and the same `outputs` allocates nothing.
  void predict(const Features& inputs, Features& outputs, const PredictOptions& options = {});

 private:
  std::unique_ptr<runtime::Runner> runner_;
};

/// A loaded model. Copies share it, and any number of threads may use it at once.
class PIPPIN_API Model {
 public:
  explicit Model(std::shared_ptr<runtime::LoadedModel> model);

  const ModelDescription& description() const;

  /// What a prediction does. Inputs that `shapes` leaves out have their default shape.
  Plan plan(const Shapes& shapes = {}) const;
  /// What a prediction of these inputs does.
  Plan plan_for(const Features& inputs) const;

  /// Returns `outputs`, written into, with the outputs that it lacked. Those stay valid and
  /// unchanged for as long as the caller keeps them.
  Features predict(const Features& inputs, Features outputs = {},
                   const PredictOptions& options = {}) const;

  Session session() const;

 private:
  std::shared_ptr<runtime::LoadedModel> model_;
};

/// Reads and plans a model. Throws `ModelError` naming every layer that can't run.
PIPPIN_API Model load(const std::filesystem::path& path, const Options& options = {});

struct Inspection {
  ModelDescription description;
  std::vector<std::string> problems;  ///< Why the model can't run; empty if it can.
};

/// Describes a model without planning it, also one that can't run.
PIPPIN_API Inspection inspect(const std::filesystem::path& path, const Options& options = {});

}  // namespace pippin

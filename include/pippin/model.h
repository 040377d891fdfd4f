#pragma once

#include <exception>
#include <filesystem>
#include <functional>
#include <memory>

#include "pippin/check.h"
#include "pippin/description.h"
#include "pippin/feature.h"
#include "pippin/options.h"
#include "pippin/plan.h"
#include "pippin/state.h"
#include "pippin/table.h"

namespace pippin {
namespace runtime {
class LoadedModel;
class SessionCore;
}  // namespace runtime

/// The optional extras of one prediction.
struct PredictOptions {
  /// Called now and then on the calling thread with the share done, from 0 to 1. Returning false
  /// ends the prediction with `Cancelled`; what it throws reaches the caller.
  std::function<bool(double)> progress;

  /// If set, gets the measured seconds of each step of the plan for these inputs.
  std::vector<double>* step_seconds = nullptr;

  /// From `Model::make_state`; a stateful model needs it.
  State* state = nullptr;

  /// The CUDA stream that arrays in GPU memory are used on. The prediction is ordered on it.
  void* stream = nullptr;
};

/// Gets the outputs, and null or the error that ended the prediction. It must not throw.
using Completion = std::function<void(const Features& outputs, const std::exception_ptr& error)>;

/// Makes one prediction at a time, in an arena of its own. It keeps its model alive.
class PIPPIN_API Session {
 public:
  explicit Session(std::unique_ptr<runtime::SessionCore> core);
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  /// Writes into the arrays and pictures that `outputs` holds, and adds the outputs that it lacks.
  /// A buffer that doesn't suit is an error, never replaced. A repeat with the same input shapes
  /// and the same `outputs` allocates nothing.
  void predict(const Features& inputs, Features& outputs, const PredictOptions& options = {});

  /// Keeps inputs and outputs for the calls below, which read and write their memory as it then is.
  void bind(Features inputs, Features outputs = {}, PredictOptions options = {});

  /// Predicts with what is bound, and returns the bound outputs.
  const Features& predict();

  /// Predicts on a thread of this session and calls `done` there, which may start the next
  /// prediction. Until then, leave the features alone. Only the first call allocates.
  void predict_async(const Features& inputs, Features& outputs, Completion done,
                     PredictOptions options = {});
  /// Likewise, with what is bound.
  void predict_async(Completion done);

  /// Returns once no prediction is under way and its handler has returned. So does the destructor.
  void wait();

 private:
  std::unique_ptr<runtime::SessionCore> core_;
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

  /// Many predictions, spread over the cores. An error names the item.
  std::vector<Features> predict_batch(std::span<const Features> inputs,
                                      const PredictOptions& options = {}) const;

  /// A prediction for each row, spread over the cores. Columns that are no input are ignored.
  Table predict_table(const Table& inputs, const PredictOptions& options = {}) const;

  /// As `pippin::check` with this model's options. It reads the model's file again, as does
  /// `fetch`.
  Report check(const Features& inputs = {}, const CheckOptions& extras = {}) const;

  /// Inner tensors, by their own names or their layers', as float32 or int32 arrays.
  Features fetch(const Features& inputs, const std::vector<std::string>& names) const;

  Session session() const;
  State make_state() const;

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

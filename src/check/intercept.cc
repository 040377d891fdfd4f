#include "check/intercept.h"

#include "pippin/error.h"
#include "runtime/loaded_model.h"
#include "runtime/views.h"

namespace pippin::checking {
namespace {

class Intercepted final : public plan::Program {
 public:
  Intercepted(graph::Graph graph, Options options, const Interceptor& interceptor)
      : graph_(std::move(graph)), options_(std::move(options)), interceptor_(interceptor) {}

  const Plan& plan() const override { return plan_; }
  std::unique_ptr<plan::Executor> make_executor() const override {
    return std::make_unique<Executor>(*this);
  }

 private:
  struct Executor final : plan::Executor {
    explicit Executor(const Intercepted& owner) : program(owner) {}

    void run(std::span<const ArrayView> inputs, std::span<const ArrayView> outputs,
             const plan::RunControl& /*control*/) override {
      const graph::Graph& graph = program.graph_;
      std::vector<graph::Tensor> read;
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i].device != Device::cpu)
          throw InputError("check and fetch take inputs in host memory");
        copy_array(inputs[i], read.emplace_back(graph.type(graph.inputs[i].value)).view());
      }
      const std::vector<graph::Tensor> made = program.interceptor_(graph, read, program.options_);
      for (size_t i = 0; i < outputs.size(); ++i) copy_array(made[i].view(), outputs[i]);
    }

    const Intercepted& program;
  };

  graph::Graph graph_;
  Options options_;
  const Interceptor& interceptor_;
  Plan plan_;
};

}  // namespace

Features predict_once(const Model& model, const Features& inputs) {
  State state = model.make_state();
  return model.predict(inputs, {},
                       {.state = model.description().states.empty() ? nullptr : &state});
}

Features predict_through(graph::Definition definition, const Options& options,
                         const Features& inputs, const Interceptor& interceptor) {
  for (graph::Stage& stage : definition.stages) {
    auto* network = std::get_if<graph::Network>(&stage.body);
    if (!network) continue;
    network->compile = [&](graph::Graph graph, const Options& own,
                           graph::WeightStore& /*weights*/) {
      return std::make_unique<Intercepted>(std::move(graph), own, interceptor);
    };
  }
  // The budget is for the plans that the interceptor makes, so it is not shared out here.
  Options unbounded = options;
  unbounded.memory_budget.reset();
  return predict_once(
      Model(std::make_shared<runtime::LoadedModel>(std::move(definition), unbounded)), inputs);
}

}  // namespace pippin::checking

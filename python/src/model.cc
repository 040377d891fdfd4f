#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <mutex>

#include "bindings.h"
#include "convert.h"
#include "pippin/error.h"

namespace pippin::python {
namespace {

using namespace nb::literals;
using Clock = std::chrono::steady_clock;

// The extras of one call. Now and then it lets Python see Ctrl-C and tells the user's callback.
class Extras {
 public:
  Extras(State* state, nb::handle progress, uintptr_t stream) : progress_(progress) {
    options_.state = state;
    options_.stream = reinterpret_cast<void*>(stream);
    options_.progress = [this](double share) { return report(share); };
  }
  Extras(const Extras&) = delete;
  Extras& operator=(const Extras&) = delete;

  PredictOptions& options() { return options_; }
  Use use(Use::Kind kind) const { return {kind, options_.stream}; }

 private:
  // Taking the GIL can mean waiting 5 ms for another thread.
  static constexpr std::chrono::milliseconds kInterval{100};

  bool report(double share) {
    if (progress_.is_none()) {
      const Clock::time_point now = Clock::now();
      if (last_ == Clock::time_point{}) last_ = now;
      if (now - last_ < kInterval) return true;
      last_ = now;
    }
    const nb::gil_scoped_acquire acquired;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (progress_.is_none()) return true;
    const nb::object answer = progress_(share);
    return answer.is_none() || bool(nb::bool_(answer));
  }

  nb::handle progress_;
  Clock::time_point last_;
  PredictOptions options_;
};

// The features of one prediction, with the objects that the caller gave as outputs.
class Call {
 public:
  Call(const Model& model, nb::handle inputs, nb::handle outputs, const Use& use)
      : declared_(&model.description().outputs),
        inputs_(to_features(inputs, model.description().inputs, use)) {
    if (outputs.is_none()) return;
    outputs_ = to_features(outputs, *declared_, {Use::output, use.stream});
    given_ = to_dict(outputs);
  }

  /// `predict` runs without the GIL. Outputs that the caller didn't give are new each time.
  template <class F>
  nb::dict run(const F& predict) {
    without_gil([&] { predict(inputs_, outputs_); });
    nb::dict result;
    for (const FeatureDescription& output : *declared_) {
      const nb::str name = to_str(output.name);
      const nb::handle given =
          given_.is_valid() ? PyDict_GetItem(given_.ptr(), name.ptr()) : nullptr;
      if (given.is_valid() && !given.is_none()) {
        result[name] = given;
      } else {
        result[name] = to_python(outputs_.extract(output.name).mapped());
      }
    }
    return result;
  }

 private:
  const std::vector<FeatureDescription>* declared_;
  Features inputs_;
  Features outputs_;
  nb::object given_;
};

class PythonSession {
 public:
  explicit PythonSession(const Model& model) : model_(model), session_(model.session()) {}

  void bind(nb::handle inputs, nb::handle outputs, uintptr_t stream) {
    const Extras extras(nullptr, nb::none(), stream);
    Call call(model_, inputs, outputs, extras.use(Use::bound_input));
    const std::lock_guard lock(*this);
    bound_ = std::move(call);
  }

  nb::dict predict(nb::handle inputs, nb::handle outputs, State* state, nb::handle progress,
                   uintptr_t stream) {
    const std::lock_guard lock(*this);
    Extras extras(state, progress, stream);
    const auto predict = [&](const Features& from, Features& to) {
      session_.predict(from, to, extras.options());
    };
    if (!inputs.is_none())
      return Call(model_, inputs, outputs, extras.use(Use::input)).run(predict);
    if (!bound_) throw InputError("no inputs are given, and none are bound");
    if (!outputs.is_none()) throw InputError("outputs for bound inputs are given to bind");
    return bound_->run(predict);
  }

  // The GIL guards the flag.
  void lock() {
    if (busy_) throw InputError("the session is busy: it makes one prediction at a time");
    busy_ = true;
  }
  void unlock() { busy_ = false; }

 private:
  Model model_;
  Session session_;
  std::optional<Call> bound_;
  bool busy_ = false;
};

nb::dict predict(const Model& model, nb::handle inputs, nb::handle outputs, State* state,
                 nb::handle progress, uintptr_t stream) {
  Extras extras(state, progress, stream);
  return Call(model, inputs, outputs, extras.use(Use::input))
      .run([&](const Features& from, Features& to) {
        to = model.predict(from, std::move(to), extras.options());
      });
}

nb::list predict_batch(const Model& model, const nb::list& items, State* state,
                       nb::handle progress) {
  Extras extras(state, progress, 0);
  std::vector<Features> inputs;
  for (const nb::handle item : items) {
    try {
      inputs.push_back(to_features(item, model.description().inputs));
    } catch (const InputError& error) {
      throw InputError("item " + std::to_string(inputs.size()) + ": " + error.what());
    }
  }
  nb::list results;
  for (const Features& outputs :
       without_gil([&] { return model.predict_batch(inputs, extras.options()); })) {
    results.append(to_python(outputs, model.description().outputs));
  }
  return results;
}

nb::dict predict_table(const Model& model, const nb::dict& columns, nb::handle progress) {
  Extras extras(nullptr, progress, 0);
  Table inputs;
  for (const FeatureDescription& input : model.description().inputs) {
    const nb::str name = to_str(input.name);
    if (columns.contains(name)) inputs[input.name] = to_column(columns[name], input);
  }
  const Table outputs = without_gil([&] { return model.predict_table(inputs, extras.options()); });
  nb::dict result;
  for (const FeatureDescription& output : model.description().outputs) {
    result[to_str(output.name)] = to_python(outputs.at(output.name));
  }
  return result;
}

nb::object plan(const Model& model, const std::map<std::string, std::vector<int64_t>>& sizes) {
  Shapes shapes;
  for (const auto& [name, shape] : sizes) shapes[name] = Shape(shape);
  return to_python(without_gil([&] { return model.plan(shapes); }));
}

nb::object plan_for(const Model& model, nb::handle inputs) {
  const Features features = to_features(inputs, model.description().inputs);
  return to_python(without_gil([&] { return model.plan_for(features); }));
}

nb::tuple inspect_file(const std::filesystem::path& path, const Options& options) {
  const Inspection inspection = without_gil([&] { return inspect(path, options); });
  nb::list problems;
  for (const std::string& problem : inspection.problems) problems.append(to_str(problem));
  return nb::make_tuple(to_python(inspection.description), problems);
}

}  // namespace

void bind_model(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> released;
  nb::class_<State>(module, "State")
      .def("read",
           [](const State& state, const std::string& name) { return to_numpy(state.read(name)); })
      .def("write", [](State& state, const std::string& name, nb::handle values) {
        state.write(name, to_array(values, name));
      });
  nb::class_<PythonSession>(module, "Session")
      .def(nb::init<const Model&>())
      .def("bind", &PythonSession::bind, "inputs"_a, "outputs"_a.none(), "stream"_a)
      .def("predict", &PythonSession::predict, "inputs"_a.none(), "outputs"_a.none(),
           "state"_a.none(), "progress"_a.none(), "stream"_a);
  nb::class_<Model>(module, "Model")
      .def("description", [](const Model& model) { return to_python(model.description()); })
      .def("plan", plan)
      .def("plan_for", plan_for)
      .def("make_state", &Model::make_state, released)
      .def("predict", predict, "inputs"_a.none(), "outputs"_a.none(), "state"_a.none(),
           "progress"_a.none(), "stream"_a)
      .def("predict_batch", predict_batch, "inputs"_a, "state"_a.none(), "progress"_a.none())
      .def("predict_table", predict_table, "columns"_a, "progress"_a.none());
  module.def("load", load, released);
  module.def("inspect", inspect_file);
}

}  // namespace pippin::python

#include <charconv>

#include "base/fail.h"
#include "c_api/handles.h"
#include "pippin/text.h"
#include "runtime/checks.h"
#include "runtime/choose.h"
#include "runtime/views.h"

using namespace pippin;
using namespace pippin::c_api;

struct pippin_options {
  Options options;
};

struct pippin_model {
  explicit pippin_model(Model loaded) : model(std::move(loaded)) {
    for (const pippin_role role : {PIPPIN_INPUTS, PIPPIN_OUTPUTS, PIPPIN_STATES}) {
      for (const FeatureDescription& feature : features(role)) types[&feature] = describe(feature);
    }
  }

  const std::vector<FeatureDescription>& features(pippin_role role) const {
    if (role == PIPPIN_INPUTS) return model.description().inputs;
    return role == PIPPIN_OUTPUTS ? model.description().outputs : model.description().states;
  }

  Model model;
  std::map<const FeatureDescription*, std::string> types;
};

struct pippin_state {
  State state;
};

struct pippin_session {
  Session session;
};

namespace {

int parse_threads(std::string_view text) {
  int threads = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), threads);
  require<InputError>(error == std::errc{} && end == text.end(),
                      "threads must be a number, not '{}'", text);
  return threads;
}

void set_option(Options& options, std::string_view name, const char* value) {
  enum class Name : uint8_t { units, precision, budget, threads, gpu, function, plugin };
  switch (runtime::choose<Name>("an option's name", name,
                                {"compute_units", "precision", "memory_budget", "threads", "gpu",
                                 "function_name", "plugin"})) {
    case Name::units:
      options.compute_units = parse_compute_units(value);
      break;
    case Name::precision:
      options.precision = parse_precision(value);
      break;
    case Name::budget:
      options.memory_budget = parse_memory_budget(value);
      break;
    case Name::threads:
      options.threads = parse_threads(value);
      break;
    case Name::gpu:
      options.gpu = value;
      break;
    case Name::function:
      options.function_name = value;
      break;
    case Name::plugin:
      for (auto& [class_name, layer] : load_plugin(value))
        options.custom_layers[class_name] = std::move(layer);
  }
}

PredictOptions options_from(const pippin_predict_options* given) {
  if (given == nullptr) return {};
  PredictOptions options{.state = given->state != nullptr ? &given->state->state : nullptr,
                         .stream = given->stream};
  if (given->progress != nullptr) {
    options.progress = [report = given->progress, context = given->context](double share) {
      return report(share, context) != 0;
    };
  }
  return options;
}

}  // namespace

const char* pippin_version() { return version().begin(); }

pippin_status pippin_options_create(pippin_options** options) {
  return create(options, [] { return Options{}; });
}

void pippin_options_destroy(pippin_options* options) { delete options; }

pippin_status pippin_options_set(pippin_options* options, const char* name, const char* value) {
  return guarded([&] {
    set_option(needed(options, "the options")->options, needed(name, "the name"),
               needed(value, "the value"));
  });
}

pippin_status pippin_options_pin(pippin_options* options, const char* layer, const char* device) {
  return guarded([&] {
    needed(options, "the options")->options.pins[needed(layer, "the layer")] =
        parse_compute_units(needed(device, "the device"));
  });
}

pippin_status pippin_model_load(const char* path, const pippin_options* options,
                                pippin_model** model) {
  return create(model, [&] {
    return load(needed(path, "the path"), options != nullptr ? options->options : Options{});
  });
}

void pippin_model_destroy(pippin_model* model) { delete model; }

size_t pippin_model_feature_count(const pippin_model* model, pippin_role role) {
  return model != nullptr ? model->features(role).size() : 0;
}

pippin_status pippin_model_feature(const pippin_model* model, pippin_role role, size_t index,
                                   pippin_feature_info* info) {
  return guarded([&] {
    const std::vector<FeatureDescription>& features = needed(model, "the model")->features(role);
    require<InputError>(index < features.size(), "there is no feature {}: there are {}", index,
                        features.size());
    const FeatureDescription& feature = features[index];
    // The colour spaces are the first pixel formats.
    *needed(info, "the result") = {feature.name.c_str(),
                                   model->types.at(&feature).c_str(),
                                   static_cast<pippin_kind>(feature.kind),
                                   feature.optional ? 1 : 0,
                                   static_cast<pippin_dtype>(feature.dtype),
                                   static_cast<pippin_pixel_format>(feature.color),
                                   feature.shape ? feature.shape->rank() : -1};
    if (feature.shape) std::ranges::copy(*feature.shape, info->shape);
  });
}

pippin_status pippin_model_plan(const pippin_model* model, const pippin_features* inputs,
                                int64_t* peak_bytes, const char** json) {
  return guarded([&] {
    thread_local std::string text;
    const Model& loaded = needed(model, "the model")->model;
    const Plan plan = inputs != nullptr ? loaded.plan_for(inputs->features) : loaded.plan();
    if (peak_bytes != nullptr) *peak_bytes = plan.peak_bytes;
    if (json == nullptr) return;
    text = plan.to_json();
    *json = text.c_str();
  });
}

pippin_status pippin_state_create(const pippin_model* model, pippin_state** state) {
  return create(state, [&] { return needed(model, "the model")->model.make_state(); });
}

void pippin_state_destroy(pippin_state* state) { delete state; }

pippin_status pippin_state_read(const pippin_state* state, const char* name,
                                const pippin_array* into) {
  return guarded([&] {
    const Array values = needed(state, "the state")->state.read(needed(name, "the name"));
    const Array target = from_c(*needed(into, "the array"));
    runtime::check_memory(name, target);
    runtime::check_buffer({.name = name, .dtype = target.dtype}, target, values.shape);
    copy_array(values, target);
  });
}

pippin_status pippin_state_write(pippin_state* state, const char* name,
                                 const pippin_array* values) {
  return guarded([&] {
    needed(state, "the state")
        ->state.write(needed(name, "the name"), from_c(*needed(values, "the array")));
  });
}

pippin_status pippin_session_create(const pippin_model* model, pippin_session** session) {
  return create(session, [&] { return needed(model, "the model")->model.session(); });
}

void pippin_session_destroy(pippin_session* session) { delete session; }

pippin_status pippin_session_predict(pippin_session* session, const pippin_features* inputs,
                                     pippin_features* outputs,
                                     const pippin_predict_options* options) {
  return guarded([&] {
    needed(session, "the session")
        ->session.predict(needed(inputs, "the inputs")->features,
                          needed(outputs, "the outputs")->features, options_from(options));
  });
}

pippin_status pippin_session_predict_async(pippin_session* session, const pippin_features* inputs,
                                           pippin_features* outputs,
                                           const pippin_predict_options* options,
                                           pippin_completion done, void* context) {
  return guarded([&] {
    needed(done, "the completion handler");
    needed(session, "the session")
        ->session.predict_async(
            needed(inputs, "the inputs")->features, needed(outputs, "the outputs")->features,
            [done, context](const Features&, const std::exception_ptr& error) {
              done(status_of(error), context);
            },
            options_from(options));
  });
}

pippin_status pippin_session_wait(pippin_session* session) {
  return guarded([&] { needed(session, "the session")->session.wait(); });
}

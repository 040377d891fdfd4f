#include <CLI/CLI.hpp>

#include "commands.h"
#include "pippin/text.h"
#include "terminal.h"

namespace pippin::cli {
namespace {

/// 1 is for a run that found something: a finding of `check`, a bad picture in a folder.
constexpr int kErrorStatus = 2;

/// Splits at the last '=' if the name is a model's, which may hold one; else at the first.
std::pair<std::string, std::string> split_pair(const std::string& text, std::string_view flag,
                                               bool at_last) {
  const size_t sign = at_last ? text.rfind('=') : text.find('=');
  if (sign == std::string::npos || sign == 0) refuse("{} takes NAME=VALUE, not '{}'", flag, text);
  return {text.substr(0, sign), text.substr(sign + 1)};
}

class Flags {
 public:
  int run(int count, char** words) {
    app_.set_version_flag("--version", std::string(version()));
    app_.require_subcommand(0, 1);
    add_run();
    add_descriptions();
    add_check();
    add_bench();
    try {
      app_.parse(count, words);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : kErrorStatus;
    }
    if (chosen_) return chosen_(arguments_);
    fmt::print(stderr, "{}", app_.help());
    return kErrorStatus;
  }

 private:
  using Command = int (*)(const Arguments&);
  using Text = const std::string&;

  CLI::App& add_command(Text name, Text summary, Command command) {
    CLI::App& flags = *app_.add_subcommand(name, summary);
    flags.callback([this, command] { chosen_ = command; });
    flags.add_flag("--json", arguments_.json, "Print JSON");
    return flags;
  }

  CLI::App& add_model_command(Text name, Text summary, Command command) {
    CLI::App& flags = add_command(name, summary, command);
    Options& options = arguments_.options;
    using Apply = const std::function<void(Text)>&;
    const auto add = [&](Text flag, Text type, Text help, Apply apply) {
      flags.add_option_function(flag, apply, help)->type_name(type)->group("Loading");
    };
    const auto add_each = [&](Text flag, Text type, Text help, Apply apply) {
      flags
          .add_option_function<std::vector<std::string>>(
              flag, [apply](const auto& texts) { std::ranges::for_each(texts, apply); }, help)
          ->type_name(type)
          ->allow_extra_args(false)
          ->group("Loading");
    };
    flags.add_option("model", arguments_.model, "An .mlmodel, .mlpackage or .mlmodelc")
        ->required()
        ->type_name("PATH");
    add("--compute-units", "auto|cpu|gpu", "Where the layers run",
        [&](Text text) { options.compute_units = parse_compute_units(text); });
    add("--precision", "full|fast", "Fast may compute in 16 bits",
        [&](Text text) { options.precision = parse_precision(text); });
    add("--memory", "SIZE|min", "The most that pippin may hold, as in 96MB",
        [&](Text text) { options.memory_budget = parse_memory_budget(text); });
    flags.add_option("--threads", options.threads, "Default: the usable cores")->group("Loading");
    add("--gpu", "ID", "One that `pippin devices` lists", [&](Text text) { options.gpu = text; });
    add_each("--pin", "LAYER=cpu|gpu", "Place a layer, or a kind of layer", [&](Text text) {
      const auto [layer, device] = split_pair(text, "--pin", true);
      options.pins[layer] = parse_compute_units(device);
    });
    add("--function", "NAME", "Of a multifunction model",
        [&](Text text) { options.function_name = text; });
    add_each("--plugin", "LIBRARY.so", "Custom layers",
             [&](Text path) { add_layers(load_plugin(path)); });
    add_each("--expression", "CLASS=FORMULA", "A custom layer, as in 'Swish=x*sigmoid(beta*x)'",
             [&](Text text) {
               const auto [class_name, formula] = split_pair(text, "--expression", false);
               add_layers({{class_name, {.expression = formula}}});
             });
    return flags;
  }

  void add_layers(CustomLayers layers) {
    arguments_.options.custom_layers.merge(layers);
    if (!layers.empty()) refuse("the custom layer '{}' is given twice", layers.begin()->first);
  }

  static void add_list(CLI::App& flags, Text flag, std::vector<std::string>& texts, Text type,
                       Text help) {
    flags.add_option(flag, texts, help)->type_name(type)->allow_extra_args(false);
  }

  void add_inputs(CLI::App& flags, Text help) {
    add_list(flags, "-i,--input", arguments_.inputs, "[NAME=]FILE", help);
    flags.add_flag("--crop", arguments_.pictures.crop, "Fit pictures by cropping, not stretching");
    flags
        .add_option("--white", arguments_.pictures.white,
                    "Where a picture meets an array: the number for white, often 1 or 255")
        ->check(CLI::PositiveNumber.description(""));
  }

  void add_seeded_inputs(CLI::App& flags) {
    add_inputs(flags, "A .npy, PNG, JPEG or .json file, or a value. Default: seeded values");
    add_list(flags, "--shape", arguments_.shapes, "[NAME=]1,3,64,64",
             "Of a flexible input; a picture's is height,width");
  }

  void add_run() {
    CLI::App& flags = add_model_command("run", "Make predictions", cli::run);
    add_inputs(flags,
               "A .npy, PNG, JPEG or .json file, a value, a folder of pictures, or a CSV, TSV or "
               "JSON Lines table");
    add_list(flags, "-o,--output", arguments_.outputs, "[NAME=]FILE",
             "Where an output or an inner tensor goes. Default: print a summary");
    flags.add_option("--top", arguments_.top, "How many labels to print")
        ->check(CLI::PositiveNumber.description(""));
    flags.add_option("--decimal", arguments_.tables.decimal, "A table's decimal mark")
        ->check(CLI::IsMember({".", ","}));
    flags.add_option("--encoding", arguments_.tables.encoding, "A table's, if not UTF-8");
  }

  void add_descriptions() {
    add_model_command("inspect", "Show inputs, outputs, layers, and what can't run", inspect)
        .add_flag("--layers", arguments_.all_layers, "List every layer with its tensors");
    CLI::App& flags = add_model_command(
        "explain", "Show the plan: each step's device, kernel, memory and reason", explain);
    add_seeded_inputs(flags);
    flags
        .add_option("--html", arguments_.html,
                    "Draw the plan as one page; without FILE, to standard output")
        ->expected(0, 1)
        ->default_str(kStandardOutput)
        ->type_name("FILE");
    add_command("devices", "List the CPU and the GPUs, and why any is unusable", devices);
  }

  void add_check() {
    CLI::App& flags = add_model_command("check", "Find the first wrong layer on any device", check);
    add_seeded_inputs(flags);
    add_list(flags, "--expect", arguments_.expected, "[NAME=]FILE",
             "Compare an output with your own reference");
    flags.add_option("--tolerance", arguments_.tolerance,
                     "For --expect: the error allowed, as a share of the largest value");
    flags.add_option("--seed", arguments_.seed, "For the inputs that are not given");
  }

  void add_bench() {
    CLI::App& flags = add_model_command("bench", "Time loading and predictions", bench);
    add_seeded_inputs(flags);
    flags.add_option("--seconds", arguments_.seconds, "How long to keep predicting")
        ->capture_default_str();
    flags.add_option("--runs", arguments_.runs, "Make just this many predictions")
        ->check(CLI::PositiveNumber.description(""));
    flags.add_flag("--profile", arguments_.profile, "Set each step's time beside its estimate");
    flags.add_option("--trace", arguments_.trace, "Write the profile for ui.perfetto.dev")
        ->type_name("FILE");
  }

  CLI::App app_{"Runs Core ML models on Linux CPUs and GPUs.", "pippin"};
  Arguments arguments_;
  Command chosen_ = nullptr;
};

}  // namespace
}  // namespace pippin::cli

int main(int count, char** words) {
  using namespace pippin::cli;
  try {
    const int status = Flags().run(count, words);
    if (std::fflush(stdout) != 0)
      refuse("can't write to standard output: {}", std::strerror(errno));
    return status;
  } catch (const std::bad_alloc&) {
    tell("out of memory");
  } catch (const std::exception& error) {
    tell(error.what());
  }
  return kErrorStatus;
}

#include "pippin/check.h"

#include "feature_files.h"
#include "terminal.h"

namespace pippin::cli {
namespace {

/// A reference is taken in the size that it has, never fitted.
Features read_expected(const Arguments& arguments, std::vector<FeatureDescription> outputs) {
  for (FeatureDescription& output : outputs) {
    if (output.kind != FeatureKind::image) continue;
    output.shape.reset();
    output.shapes.clear();
    output.ranges.clear();
  }
  return read_features(arguments.expected, outputs, arguments.pictures);
}

}  // namespace

int check(const Arguments& arguments) {
  const ModelDescription model = pippin::inspect(arguments.model, arguments.options).description;
  const Report report =
      pippin::check(arguments.model, arguments.options,
                    read_features(arguments.inputs, model.inputs, arguments.pictures),
                    {.expected = read_expected(arguments, model.outputs),
                     .tolerance = arguments.tolerance,
                     .shapes = read_shapes(arguments, model),
                     .seed = arguments.seed});
  fmt::print("{}", arguments.json ? report.to_json() + '\n' : report.to_string());
  return report.ok() ? 0 : 1;
}

}  // namespace pippin::cli

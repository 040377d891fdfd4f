#pragma once

#include "commands.h"
#include "pippin/model.h"

namespace pippin::cli {

/// One [NAME=]VALUE of the command line.
struct Named {
  std::string name;  ///< Empty if none was given.
  std::string value;
};

/// Names and paths may both hold '=', so this looks for a name that `features` has. Any other name
/// is an error, unless `any_name`.
Named split_name(const std::string& text, std::span<const FeatureDescription> features,
                 bool any_name = false);

/// The feature that an argument is for. Without a name, it is the only one that could be meant.
const FeatureDescription& feature_for(const Named& argument,
                                      std::span<const FeatureDescription> features);

/// Reads a file, or takes a value that was typed. A picture is fitted, and `note` says how.
Feature read_feature(const std::string& value, const FeatureDescription& feature,
                     const PictureOptions& options, std::string& note);

/// Reads each of `texts`, and tells the user of pictures that had to be fitted.
Features read_features(std::span<const std::string> texts,
                       std::span<const FeatureDescription> features, const PictureOptions& options);

/// Those of `--shape`.
Shapes read_shapes(const Arguments& arguments, const ModelDescription& model);

/// The inputs of `-i`, and seeded ones for the rest, in the shapes of `--shape`.
Features given_or_seeded_inputs(const Arguments& arguments, const ModelDescription& model);

/// In the format that the file's name says.
void write_feature(const Feature& feature, const std::string& name, OutputFile& file,
                   const PictureOptions& options);

/// A few lines for a terminal, each with its line end.
std::string summarize(const Features& outputs, const ModelDescription& model, int top);

}  // namespace pippin::cli

#pragma once

#include "feature_files.h"

// What the three forms of `run` share.
namespace pippin::cli {

/// One prediction, with a new state if the model has any.
Features predict(const Model& model, const Features& inputs, PredictOptions options = {});

/// The output that is named, or else all.
std::vector<std::string> output_names(const ModelDescription& model, const Named& output);
std::vector<Feature> values_of(const Features& outputs, const std::vector<std::string>& names);

/// The `-o` of a run over many rows or pictures.
std::optional<Named> sole_output(const Arguments& arguments, const ModelDescription& model);

// `shared` holds the inputs that are the same each time.
int run_table(const Model& model, const Arguments& arguments, const std::string& path,
              const Features& shared);
int run_folder(const Model& model, const Arguments& arguments, const Named& folder,
               const Features& shared);

}  // namespace pippin::cli

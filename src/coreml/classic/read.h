#pragma once

#include "classic/columns.h"
#include "coreml/bytes.h"
#include "coreml/proto.h"

// Each reads the message of one kind of classical model, for a stage whose features are described.
namespace pippin::coreml {

using ClassicReader = classic::Procedure(const Message& model, const graph::Stage& stage);

ClassicReader read_glm_regressor, read_glm_classifier;
ClassicReader read_tree_regressor, read_tree_classifier;
ClassicReader read_svm_regressor, read_svm_classifier;
ClassicReader read_nearest_neighbors, read_recommender, read_suppression;

ClassicReader read_one_hot_encoder, read_dictionary_vectorizer, read_categorical_mapping;
ClassicReader read_imputer, read_scaler, read_normalizer, read_extractor, read_feature_vectorizer;
ClassicReader read_identity, read_confidence_filter;

/// Checks the limit on a tree ensemble before it is read.
void count_tree_nodes(const Message& model, const Bytes& file);

/// Real files name a suppression model's threshold inputs, but declare them only on its pipeline.
void declare_thresholds(const Message& suppression, graph::Stage& stage);

/// coremltools declares string keys for a dictionary vectorizer of integers too.
void declare_keys(const Message& vectorizer, graph::Stage& stage);

}  // namespace pippin::coreml

#include "coreml/kinds.h"

#include "base/fail.h"

namespace pippin::coreml {
namespace {

constexpr std::string_view kInAppleSystem =
    "it calls code and weights that are part of Apple's operating system, not of the file, so it "
    "can't run anywhere else";
constexpr std::string_view kUnspecified = "Apple doesn't publish all that it takes to compute it";

constexpr ModelKind kKinds[] = {
    {200, "pipelineClassifier", Family::wrapped_pipeline},
    {201, "pipelineRegressor", Family::wrapped_pipeline},
    {202, "pipeline", Family::pipeline},
    {300, "glmRegressor", Family::classic, read_glm_regressor},
    {301, "supportVectorRegressor", Family::classic, read_svm_regressor},
    {302, "treeEnsembleRegressor", Family::classic, read_tree_regressor},
    {303, "neuralNetworkRegressor", Family::network},
    {304, "bayesianProbitRegressor", Family::refused, nullptr, kUnspecified},
    {400, "glmClassifier", Family::classic, read_glm_classifier},
    {401, "supportVectorClassifier", Family::classic, read_svm_classifier},
    {402, "treeEnsembleClassifier", Family::classic, read_tree_classifier},
    {403, "neuralNetworkClassifier", Family::network},
    {404, "kNearestNeighborsClassifier", Family::classic, read_nearest_neighbors},
    {500, "neuralNetwork", Family::network},
    {501, "itemSimilarityRecommender", Family::classic, read_recommender},
    {kProgramField, "mlProgram", Family::program},
    {555, "customModel", Family::custom},
    {556, "linkedModel", Family::linked},
    {560, "classConfidenceThresholding", Family::classic, read_confidence_filter},
    {600, "oneHotEncoder", Family::classic, read_one_hot_encoder},
    {601, "imputer", Family::classic, read_imputer},
    {602, "featureVectorizer", Family::classic, read_feature_vectorizer},
    {603, "dictVectorizer", Family::classic, read_dictionary_vectorizer},
    {604, "scaler", Family::classic, read_scaler},
    {606, "categoricalMapping", Family::classic, read_categorical_mapping},
    {607, "normalizer", Family::classic, read_normalizer},
    {609, "arrayFeatureExtractor", Family::classic, read_extractor},
    {610, "nonMaximumSuppression", Family::classic, read_suppression},
    {900, "identity", Family::classic, read_identity},
    {2000, "textClassifier", Family::refused, nullptr, kInAppleSystem},
    {2001, "wordTagger", Family::refused, nullptr, kInAppleSystem},
    {2002, "visionFeaturePrint", Family::refused, nullptr, kInAppleSystem},
    {2003, "soundAnalysisPreprocessing", Family::refused, nullptr, kInAppleSystem},
    {2004, "gazetteer", Family::refused, nullptr, kInAppleSystem},
    {2005, "wordEmbedding", Family::refused, nullptr, kInAppleSystem},
    {2006, "audioFeaturePrint", Family::refused, nullptr, kInAppleSystem},
    {3000, "serializedModel", Family::refused, nullptr, kInAppleSystem},
};

}  // namespace

const ModelKind& model_kind(uint32_t field) {
  const auto* kind = std::ranges::find(kKinds, field, &ModelKind::field);
  require<UnsupportedError>(kind != std::end(kKinds), "model kind {} is newer than this pippin",
                            field);
  return *kind;
}

}  // namespace pippin::coreml

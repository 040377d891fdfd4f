#pragma once

#include <nlohmann/json_fwd.hpp>
#include <span>

#include "pippin/description.h"
#include "pippin/feature.h"

namespace pippin::cli {

/// In quotes, with broken UTF-8 replaced.
std::string json_string(std::string_view text);

/// JSON has no NaN or infinity, so those are null.
void append_json(const Feature& feature, std::string& text);
void append_json(const Features& features, std::string& text);

Feature feature_from_json(const nlohmann::json& value, const FeatureDescription& feature);
Feature parse_json_feature(std::string_view text, const FeatureDescription& feature);

}  // namespace pippin::cli

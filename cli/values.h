#pragma once

#include <optional>

#include "pippin/description.h"
#include "pippin/feature.h"

// Values as people type them. The parsers throw `InputError`, and leave saying where to the caller.
namespace pippin::cli {

std::string_view trimmed(std::string_view text);

std::optional<double> plain_number(std::string_view text);

/// Also takes true and false. Nothing, "NA" and the like give NaN, a model's missing value.
double parse_real(std::string_view text);
int64_t parse_integer(std::string_view text);

/// A number or text as it stands; any other kind of feature as JSON.
Feature parse_value(std::string_view text, const FeatureDescription& feature);

}  // namespace pippin::cli

#pragma once

#include <span>

#include "pippin/description.h"
#include "pippin/feature.h"

// Whether what the caller gives suits what the model declares. All throw `InputError` and allocate
// only to do so.
namespace pippin::runtime {

/// The position of a feature; `role` is "input", "output" or "state". Throws `FeatureNameError`.
size_t index_of(std::span<const FeatureDescription> features, std::string_view name,
                std::string_view role);

[[noreturn]] void refuse_missing(const FeatureDescription& input);
/// Says that `input` is not the `given`, such as "string".
[[noreturn]] void refuse_input(const FeatureDescription& input, std::string_view given);
[[noreturn]] void refuse_input(const FeatureDescription& input, const Feature& given);

/// What a feature holds, in the words of `describe`.
std::string describe_value(const Feature& feature);

bool is_flexible(const FeatureDescription& feature);
bool allows_shape(const FeatureDescription& feature, const Shape& shape);
/// Also with sequence and batch axes in front, as the old rank-5 mapping has them.
bool allows_with_leading_axes(const FeatureDescription& feature, const Shape& shape);

/// The allowed shape with the fewest elements, not counting empty ones.
std::optional<Shape> smallest_shape(const FeatureDescription& feature);

/// Checks that the fields of an array or picture describe memory that can be used.
void check_memory(std::string_view name, const Feature& feature);

/// Checks that an integer input holds only values of its declared type.
void check_integers(const FeatureDescription& input, const ArrayView& view);

/// Checks a caller's buffer for an output. A picture's `shape` is (height, width).
void check_buffer(const FeatureDescription& output, const Feature& buffer, const Shape& shape);

/// Checks that no output buffer shares memory with an input, another output or itself.
void check_no_overlap(const Features& inputs, const Features& outputs);

}  // namespace pippin::runtime

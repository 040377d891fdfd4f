#pragma once

#include "coreml/program/value.h"

namespace pippin::coreml::program {

/// The part of `value` that `cuts` select, with just the patches that reach it applied.
ValueId cut_out(graph::Builder& b, const Value& value, const std::vector<Cut>& cuts);

/// The tensor with all its patches applied.
ValueId apply_patches(graph::Builder& b, const Value& value);

/// Adds the output ports that give the state `name` the value `after`.
void write_back(graph::Builder& b, const std::string& name, const Value& after);

}  // namespace pippin::coreml::program

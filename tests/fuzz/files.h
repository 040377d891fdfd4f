#pragma once

#include <cstdint>

namespace pippin::fuzz {

/// An input is a protobuf message with one field for each file of a model; seeds.py writes them.
enum File : uint32_t { kModel = 1, kWeights, kCompiledHeader, kProgramText, kArchive, kExpression };

}  // namespace pippin::fuzz

#pragma once

#include "coreml/program/literal.h"
#include "ops/build.h"

namespace pippin::coreml::program {

using graph::ValueId;
using ops::Ints;

/// The elements that a slice takes along one axis.
struct Cut {
  int64_t begin = 0;
  int64_t step = 1;
  int64_t size = 0;
  std::optional<ValueId> shift;  ///< An int32 scalar that a prediction adds to `begin`.
};

/// A block written over part of a tensor, with one cut per axis.
struct Patch {
  ValueId block = 0;
  std::vector<Cut> cuts;
};

/// What a variable stands for while a function is lowered.
struct Value {
  static constexpr ValueId kNone = -1;

  Value() = default;
  Value(ValueId tensor) : id(tensor) {}

  ValueId id = kNone;
  /// A constant; it enters the graph only if it is used as a tensor.
  LiteralPointer literal;
  /// Set if `id` is a state's port: the type that it is read as. Such a value keeps its casts and
  /// patches pending, so that a slice of a KV cache, and a write to it, cost only what they touch.
  std::optional<DType> read_as;
  std::vector<Patch> patches;
  /// Of a short vector that was joined from parts: each element, since some may be constant.
  std::vector<ValueId> elements;
  /// Of a cast to 16 bits: the integers before they wrapped.
  std::optional<ValueId> unwrapped;
  /// The axes that a bucket made longer; see `Bucket`.
  ops::Axes padded;

  /// Of a list; an item that was never written is `kNone`.
  std::shared_ptr<const std::vector<ValueId>> items;
  /// Of a state: its name.
  std::string_view state;
};

}  // namespace pippin::coreml::program

#pragma once

#include "passes/editor.h"

namespace pippin::passes {

// layout.cc
std::optional<ValueId> drop_idle_move(Editor& editor, const Node& node);
std::optional<ValueId> join_moves(Editor& editor, const Node& node);
std::optional<ValueId> find_shuffle(Editor& editor, const Node& node);
std::optional<ValueId> lay_column_down(Editor& editor, const Node& node);

// arithmetic.cc
std::optional<ValueId> simplify_call(Editor& editor, const Node& node);
std::optional<ValueId> join_affines(Editor& editor, const Node& node);

// norms.cc
std::optional<ValueId> find_normalize(Editor& editor, const Node& node);
std::optional<ValueId> gather_moments(Editor& editor, const Node& node);
std::optional<ValueId> gather_group_moments(Editor& editor, const Node& node);

// products.cc
std::optional<ValueId> absorb_padding(Editor& editor, const Node& node);
std::optional<ValueId> absorb_crop(Editor& editor, const Node& node);
std::optional<ValueId> absorb_transpose(Editor& editor, const Node& node);
std::optional<ValueId> absorb_channel_order(Editor& editor, const Node& node);
std::optional<ValueId> absorb_affine(Editor& editor, const Node& node);
std::optional<ValueId> absorb_addend(Editor& editor, const Node& node);
std::optional<ValueId> absorb_activation(Editor& editor, const Node& node);

// expressions.cc
std::optional<ValueId> merge_expressions(Editor& editor, const Node& node);

}  // namespace pippin::passes

#include "passes/optimize.h"

#include "passes/rules.h"

namespace pippin::passes {
namespace {

// One walk finds nearly all; a rewrite that opens the way for another needs the next.
constexpr int kMaxWalks = 4;

void settle(Editor& editor, std::initializer_list<Rule> rules) {
  for (int walk = 0; walk < kMaxWalks && editor.apply(rules); ++walk) {
  }
}

}  // namespace

graph::Graph optimize(graph::Graph graph) {
  Editor editor(graph);
  // Patterns of several layers come first, while nothing else has taken a part of them.
  settle(editor, {drop_idle_move, find_shuffle, lay_column_down, join_moves, find_normalize,
                  simplify_call});
  settle(editor, {gather_group_moments});
  settle(editor,
         {drop_idle_move, join_moves, gather_moments, absorb_padding, absorb_crop, absorb_transpose,
          absorb_channel_order, absorb_affine, absorb_addend, absorb_activation, join_affines});
  settle(editor, {merge_expressions});
  return graph;
}

}  // namespace pippin::passes

// Joins pointwise nodes, so that what passes between them never reaches memory.

#include "ops/pointwise.h"
#include "passes/rules.h"

namespace pippin::passes {
namespace {

using ops::Term;

// Past these, a longer expression saves little and only takes longer to compile.
constexpr size_t kMaxTerms = 48;
constexpr size_t kMaxInputs = 8;

class Expression {
 public:
  explicit Expression(const Editor& editor) : editor_(editor) {}

  // Adds a node's terms, with those of the producer of `inlined` in the place of that input.
  int add(const Node& node, std::optional<ValueId> inlined) {
    std::vector<int> added;
    for (Term term : node.as<ops::Pointwise>()->terms) {
      if (term.kind == Term::Kind::input) {
        const ValueId value = node.inputs[term.arguments[0]];
        added.push_back(value == inlined ? add(*editor_.producer(value), std::nullopt)
                                         : add_input(term, value));
        continue;
      }
      for (int i = 0; i < term.arity(); ++i) term.arguments[i] = added[term.arguments[i]];
      added.push_back(intern(terms, term));
    }
    return added.back();
  }

  std::vector<Term> terms;
  std::vector<ValueId> inputs;

 private:
  template <class T>
  static int intern(std::vector<T>& list, const T& item) {
    const auto position = std::ranges::find(list, item) - list.begin();
    if (position == std::ssize(list)) list.push_back(item);
    return static_cast<int>(position);
  }

  int add_input(Term term, ValueId value) {
    term.arguments = {intern(inputs, value)};
    return intern(terms, term);
  }

  const Editor& editor_;
};

// Whether the value's producer can run inside `node` without being computed twice.
bool can_inline(const Editor& editor, const Node& node, ValueId value) {
  const Node* source = editor.producer(value);
  return source != nullptr && source->as<ops::Pointwise>() != nullptr &&
         source->layers.size() < kMaxTerms &&
         editor.uses(value) == std::ranges::count(node.inputs, value) &&
         editor.shape(value).elements() == editor.shape(node.outputs.front()).elements();
}

// An input that no term reads still shapes the result.
bool reads_every_input(const Node& node) {
  const std::vector<Term>& terms = node.as<ops::Pointwise>()->terms;
  return std::ranges::count(terms, Term::Kind::input, &Term::kind) >= std::ssize(node.inputs);
}

}  // namespace

std::optional<ValueId> merge_expressions(Editor& editor, const Node& node) {
  if (node.as<ops::Pointwise>() == nullptr || !reads_every_input(node)) return std::nullopt;
  Node merged = node;
  for (const ValueId value : node.inputs) {
    // A value that an inlined producer also reads has more uses than `node` accounts for.
    if (!can_inline(editor, node, value) || !reads_every_input(*editor.producer(value)) ||
        std::ranges::count(merged.inputs, value) == 0) {
      continue;
    }
    Expression expression(editor);
    const int result = expression.add(merged, value);
    if (result + 1 != std::ssize(expression.terms) || expression.terms.size() > kMaxTerms ||
        expression.inputs.size() > kMaxInputs) {
      continue;
    }
    ops::Pointwise op = *merged.as<ops::Pointwise>();
    op.terms = std::move(expression.terms);
    merged.op = std::make_shared<const ops::Pointwise>(std::move(op));
    merged.inputs = std::move(expression.inputs);
  }
  if (merged.op == node.op) return std::nullopt;
  return editor.emit_node(merged.op, merged.inputs);
}

}  // namespace pippin::passes

#pragma once

#include <unordered_map>
#include "base/fail.h"
#include "coreml/problems.h"
#include "coreml/program/bucket.h"
#include "coreml/program/syntax.h"
#include "coreml/program/value.h"
#include "pippin/custom.h"

namespace pippin::coreml::program {

/// One run through a function, which builds its graph.
class Lowering {
 public:
  Lowering(graph::Builder& builder, int version, const CustomLayers& custom_layers)
      : b(builder), version(version), custom_layers(custom_layers) {}

  /// One that knows the same variables, and builds on a copy of the builder.
  Lowering continued_on(graph::Builder& copy) const;

  /// Lowers a block's operations and gives its outputs. One that fails is noted in `problems`, and
  /// all that depends on it is left out.
  std::vector<std::optional<Value>> run(const Block& block, std::vector<Value> arguments);

  /// Null for a variable whose operation failed.
  const Value* find(const std::string& name) const;
  ValueId tensor(const Value& value);

  graph::Builder& b;
  const int version;  ///< Of the opset, as iOS numbers it.
  const CustomLayers& custom_layers;
  Problems problems;
  /// An operation failed on what may only be a guess, so the graph is not whole.
  bool stopped = false;
  int64_t unrolled = 0;  ///< Layers in loops that must be unrolled, so far.
  std::optional<Bucket> bucket;
  std::map<std::string_view, Value> states;
  std::optional<ValueId> scores;  ///< What `classify` was given.

 private:
  void lower(const Operation& operation);

  std::vector<std::unordered_map<std::string_view, Value>> scopes_;
  std::unordered_map<const Literal*, ValueId> constants_;
};

/// One operation with its arguments, which are asked for by parameter name.
class Call {
 public:
  /// Thrown for an argument whose own operation failed.
  struct Skipped {};

  Call(Lowering& lowering, const Operation& operation);

  bool has(std::string_view name) const { return arguments.contains(name); }
  std::vector<Value>& values(std::string_view name);
  Value& value(std::string_view name) { return values(name).front(); }

  ValueId tensor(std::string_view name = "x") { return lowering.tensor(value(name)); }
  std::optional<ValueId> optional_tensor(std::string_view name);
  std::vector<ValueId> tensors(std::string_view name);
  Shape shape(std::string_view name = "x");
  int rank(std::string_view name = "x") { return shape(name).rank(); }

  /// The elements of an argument. If it is no constant they are a decision, which is first guessed
  /// to be `guess`.
  std::vector<double> numbers(std::string_view name, double guess = 1);
  Ints ints(std::string_view name, const std::optional<Ints>& otherwise = {}, double guess = 1);
  double number(std::string_view name, std::optional<double> otherwise = {});
  int64_t integer(std::string_view name, std::optional<int64_t> otherwise = {}, double guess = 1);
  bool flag(std::string_view name, bool otherwise = false) {
    return number(name, otherwise ? 1 : 0) != 0;
  }
  /// A literal if the argument is a single constant, else the tensor.
  ops::Operand operand(std::string_view name, std::optional<double> otherwise = {});
  /// Sizes as a shape.
  Shape sizes(std::string_view name);

  /// In lower case.
  std::string text(std::string_view name, std::string_view otherwise = {});
  /// The position of the argument's text among `options`. Without the argument, `otherwise`.
  int choice(std::string_view name, std::initializer_list<std::string_view> options,
             int otherwise = 0);

  /// The declared type of the first output.
  DType dtype() const;

  Lowering& lowering;
  graph::Builder& b;
  const Operation& operation;
  std::map<std::string_view, std::vector<Value>> arguments;
  /// The bucket's rule has seen to the arguments that vary within the bucket.
  bool may_vary = false;
};

using Values = std::vector<Value>;

/// A row of the table of operations.
struct Rule {
  Rule(std::string_view type, ValueId (*lower)(Call&)) : type(type), one(lower) {}
  Rule(std::string_view type, Values (*lower)(Call&)) : type(type), many(lower) {}

  std::string_view type;
  ValueId (*one)(Call&) = nullptr;
  Values (*many)(Call&) = nullptr;
};

// Each is in the file of its name.
std::vector<Rule> compression_rules();
std::vector<Rule> control_rules();
std::vector<Rule> elementwise_rules();
std::vector<Rule> indexing_rules();
std::vector<Rule> layer_rules();
std::vector<Rule> layout_rules();
std::vector<Rule> recurrent_rules();
std::vector<Rule> resizing_rules();
std::vector<Rule> slicing_rules();

struct RuleGroup {
  std::string_view name;
  std::vector<Rule> rules;
};

const std::vector<RuleGroup>& rule_groups();

/// Null for an operation that pippin doesn't know.
const Rule* find_rule(std::string_view type);

}  // namespace pippin::coreml::program

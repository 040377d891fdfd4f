#include "custom/expression.h"

#include <fmt/ranges.h>

#include <cctype>
#include <charconv>
#include <numbers>

#include "base/fail.h"

namespace pippin::custom {
namespace {

using ops::Function;
using ops::Operand;

constexpr int kMaxNesting = 200;

const std::map<std::string_view, Function>& functions() {
#define PIPPIN_ENTRY(name, arity, formula) {#name, Function::name},
  static const std::map<std::string_view, Function> table = {PIPPIN_FLOAT_FUNCTIONS(PIPPIN_ENTRY)};
#undef PIPPIN_ENTRY
  return table;
}

template <class Map>
std::string keys_of(const Map& map) {
  std::vector<std::string_view> keys;
  for (const auto& entry : map) keys.push_back(entry.first);
  return fmt::format("{}", fmt::join(keys, ", "));
}

/// Recursive descent with Python's precedence, and C's `?:` below it.
class Parser {
 public:
  Parser(graph::Builder& b, std::string_view text, const Variables& variables)
      : b_(b), text_(text), variables_(variables) {}

  graph::ValueId parse() {
    const Operand result = choice();
    skip_spaces();
    if (position_ < text_.size()) refuse("expected an operator");
    return as_float(result);
  }

 private:
  Operand choice() {
    const Operand condition = comparison();
    if (!accept("?")) return condition;
    const Operand yes = nested(&Parser::choice);
    expect(":");
    return call(Function::select, {condition, yes, nested(&Parser::choice)});
  }

  Operand comparison() {
    const Operand left = sum();
    if (accept("<=")) return call(Function::less_equal, {left, sum()});
    if (accept(">=")) return call(Function::less_equal, {sum(), left});
    if (accept("<")) return call(Function::less, {left, sum()});
    if (accept(">")) return call(Function::less, {sum(), left});
    if (accept("==")) return call(Function::equal, {left, sum()});
    if (accept("!=")) return call(Function::not_equal, {left, sum()});
    return left;
  }

  Operand sum() {
    for (Operand left = product();;) {
      const bool plus = accept("+");
      if (!plus && !accept("-")) return left;
      left = call(plus ? Function::add : Function::sub, {left, product()});
    }
  }

  Operand product() {
    for (Operand left = signed_power();;) {
      const bool times = accept("*");
      if (!times && !accept("/")) return left;
      left = call(times ? Function::mul : Function::div, {left, signed_power()});
    }
  }

  Operand signed_power() {
    if (accept("+")) return nested(&Parser::signed_power);
    if (accept("-")) {
      const Operand operand = nested(&Parser::signed_power);
      return operand.value ? call(Function::neg, {operand}) : Operand(-operand.literal);
    }
    const Operand base = atom();
    return accept("**") ? call(Function::pow, {base, nested(&Parser::signed_power)}) : base;
  }

  Operand atom() {
    if (accept("(")) {
      const Operand inner = nested(&Parser::choice);
      expect(")");
      return inner;
    }
    const size_t start = position_;
    if (std::isalpha(peek()) == 0 && peek() != '_') return number();
    while (std::isalnum(peek()) != 0 || peek() == '_') ++position_;
    const std::string_view name = text_.substr(start, position_ - start);
    if (accept("(")) return application(name, start);
    if (const auto found = variables_.find(name); found != variables_.end()) return found->second;
    if (name == "pi") return std::numbers::pi;
    position_ = start;
    refuse(fmt::format("unknown name '{}'; the layer has {}", name, keys_of(variables_)));
  }

  Operand number() {
    double value = 0;
    const auto [end, error] = std::from_chars(text_.data() + position_, text_.end(), value);
    if (error != std::errc()) refuse("expected a number, a name or '('");
    position_ = end - text_.data();
    if (peek() == 'f') ++position_;  // As formulas copied from C have it.
    return value;
  }

  Operand application(std::string_view name, size_t start) {
    std::vector<Operand> arguments;
    do arguments.push_back(nested(&Parser::choice));
    while (accept(","));
    expect(")");
    const auto found = functions().find(name);
    if (found != functions().end() && ops::arity_of(found->second) == std::ssize(arguments)) {
      return call(found->second, arguments);
    }
    position_ = start;
    if (found == functions().end()) {
      refuse(fmt::format("unknown function '{}'; there are {}", name, keys_of(functions())));
    }
    refuse(fmt::format("{} takes {} arguments, not {}", name, ops::arity_of(found->second),
                       arguments.size()));
  }

  /// Always in floats, so that `x / 2` means the same for every type of input.
  Operand call(Function function, std::vector<Operand> operands) {
    const bool all_literal = std::ranges::none_of(operands, [](auto& x) { return bool(x.value); });
    for (Operand& operand : operands) {
      if (operand.value || all_literal) operand = as_float(operand);
    }
    return ops::call(b_, function, operands, DType::float32);
  }

  graph::ValueId as_float(const Operand& operand) {
    if (!operand.value) return b_.scalar(operand.literal);
    const bool integer = is_integer(b_.type(*operand.value).dtype);
    return integer ? ops::cast(b_, *operand.value, DType::float32) : *operand.value;
  }

  Operand nested(Operand (Parser::*rule)()) {
    if (++depth_ > kMaxNesting) refuse(fmt::format("nested more than {} deep", kMaxNesting));
    const Operand result = (this->*rule)();
    --depth_;
    return result;
  }

  unsigned char peek() const { return position_ < text_.size() ? text_[position_] : '\0'; }
  void skip_spaces() {
    while (std::isspace(peek()) != 0) ++position_;
  }
  bool accept(std::string_view token) {
    skip_spaces();
    if (!text_.substr(position_).starts_with(token)) return false;
    position_ += token.size();
    return true;
  }
  void expect(std::string_view token) {
    if (!accept(token)) refuse(fmt::format("expected '{}'", token));
  }
  [[noreturn]] void refuse(const std::string& why) const {
    fail("in the expression \"{}\", at column {}: {}", text_, position_ + 1, why);
  }

  graph::Builder& b_;
  std::string_view text_;
  const Variables& variables_;
  size_t position_ = 0;
  int depth_ = 0;
};

}  // namespace

graph::ValueId build_expression(graph::Builder& b, std::string_view text,
                                const Variables& variables) {
  return Parser(b, text, variables).parse();
}

}  // namespace pippin::custom

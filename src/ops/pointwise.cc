#include "ops/pointwise.h"

#include <cmath>
#include "ops/rules.h"

namespace pippin::ops {
namespace {

double pick(bool condition, double yes, double no) { return condition ? yes : no; }

double on_floats(Function function, double a, double b, double c) {
  switch (function) {
#define PIPPIN_CASE(name, arity, formula) \
  case Function::name:                    \
    return formula;
    PIPPIN_FLOAT_FUNCTIONS(PIPPIN_CASE)
#undef PIPPIN_CASE
  }
  return 0;
}

int64_t on_integers(Function function, int64_t a, int64_t b, int64_t c) {
  switch (function) {
#define PIPPIN_CASE(name, formula) \
  case Function::name:             \
    return formula;
    PIPPIN_INTEGER_FUNCTIONS(PIPPIN_CASE)
#undef PIPPIN_CASE
    default:
      return 0;
  }
}

// Every term's result is a float or an int32, as in the kernels.
double narrowed(double value, bool integer) {
  if (!integer) return static_cast<float>(value);
  return std::isnan(value) ? 0 : std::trunc(std::clamp<double>(value, INT32_MIN, INT32_MAX));
}

double call(const Term& term, std::span<const double> results) {
  std::array<double, 3> x{};
  for (int i = 0, arity = arity_of(term.function); i < arity; ++i)
    x[i] = results[term.arguments[i]];
  // A quotient rounds to a float before it is floored, or 1 / 0.1f would give 9.
  if (!term.integer && term.function == Function::floor_div)
    return floor(narrowed(x[0] / x[1], false));
  if (!term.integer) return on_floats(term.function, x[0], x[1], x[2]);
  return static_cast<int32_t>(on_integers(term.function, static_cast<int64_t>(x[0]),
                                          static_cast<int64_t>(x[1]), static_cast<int64_t>(x[2])));
}

void check(const Term& term, std::span<const Term> earlier, std::span<const Type> inputs) {
  const auto has = [&](int index, bool integer) {
    return index >= 0 && index < std::ssize(earlier) && earlier[index].integer == integer;
  };
  const int first = term.arguments[0];
  if (term.kind == Term::Kind::input) {
    require(
        first >= 0 && first < std::ssize(inputs) && is_integer(inputs[first].dtype) == term.integer,
        "an expression reads input {}, which is missing or of another type", first);
  } else if (term.kind == Term::Kind::convert) {
    require(has(first, !term.integer), "an expression converts a term of the wrong type");
  } else if (term.kind == Term::Kind::call) {
    require(!term.integer || takes_integers(term.function), "{} takes no integers",
            name_of(term.function));
    for (int i = 0; i < arity_of(term.function); ++i) {
      require(has(term.arguments[i], term.integer), "{} has an argument of the wrong type",
              name_of(term.function));
    }
  }
}

}  // namespace

std::string Pointwise::attributes() const {
  std::string text(to_string(dtype));
  for (const Term& term : terms) {
    text += term.integer ? "; int " : "; ";
    if (term.kind == Term::Kind::literal) {
      text += fmt::format("{}", term.value);
    } else if (term.kind == Term::Kind::call) {
      text += name_of(term.function);
      for (int i = 0; i < arity_of(term.function); ++i)
        text += fmt::format(" {}", term.arguments[i]);
    } else {
      text += fmt::format("{} {}", term.kind == Term::Kind::input ? "input" : "convert",
                          term.arguments[0]);
    }
  }
  return text;
}

std::vector<Type> Pointwise::infer(std::span<const Type> inputs) const {
  require(!terms.empty() && terms.back().integer == is_integer(dtype),
          "the expression doesn't give {}", to_string(dtype));
  for (size_t i = 0; i < terms.size(); ++i) check(terms[i], std::span(terms).first(i), inputs);
  Shape shape;
  for (const Type& input : inputs) shape = broadcast(shape, input.shape);
  return {{dtype, shape}};
}

Box Pointwise::region(int index, const Box& output, std::span<const Type> inputs) const {
  return broadcast_region(output, inputs[index].shape);
}

void Pointwise::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const Shape& shape = outputs[0].shape();
  std::vector<Shape> strides;
  strides.reserve(inputs.size());
  for (const Tensor& input : inputs)
    strides.push_back(broadcast_strides(input.shape(), shape.rank()));
  std::vector<double> results(terms.size());
  Shape index = Shape::filled(shape.rank(), 0);
  for (int64_t i = 0, size = shape.elements(); i < size; ++i, advance(index, shape)) {
    for (size_t t = 0; t < terms.size(); ++t) {
      const Term& term = terms[t];
      const int first = term.arguments[0];
      double value = term.value;
      if (term.kind == Term::Kind::input)
        value = inputs[first].get(offset_of(index, strides[first]));
      if (term.kind == Term::Kind::convert) value = results[first];
      if (term.kind == Term::Kind::call) value = call(term, results);
      results[t] = narrowed(value, term.integer);
    }
    outputs[0].set(i, results.back());
  }
}

}  // namespace pippin::ops

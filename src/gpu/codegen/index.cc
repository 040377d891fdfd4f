#include "gpu/codegen/index.h"

#include <fmt/format.h>

#include <numeric>

#include "base/arithmetic.h"

namespace pippin::gpu {

struct Index::Atom {
  enum class Kind : uint8_t { opaque, quotient, remainder };

  std::string text;
  int64_t low;
  int64_t high;
  Kind kind = Kind::opaque;
  Index operand;  // Not negative.
  int64_t divisor = 1;
};

Index::Index(Atom atom) {
  if (atom.low == atom.high) {
    constant_ = atom.low;
  } else {
    terms_.push_back({std::make_shared<const Atom>(std::move(atom)), 1});
  }
}

Index::Index(std::string text, int64_t low, int64_t high)
    : Index(Atom{std::move(text), low, high}) {}

int64_t Index::bound(bool upper) const {
  int64_t sum = constant_;
  for (const auto& [atom, factor] : terms_) {
    sum += factor * ((factor > 0) == upper ? atom->high : atom->low);
  }
  return sum;
}

int64_t Index::alignment() const {
  int64_t result = 0;
  for (const Term& term : terms_) result = std::gcd(result, term.factor);
  return result;
}

std::string Index::text() const {
  std::vector<std::string> parts;
  parts.reserve(terms_.size() + 1);
  for (const auto& [atom, factor] : terms_) {
    parts.push_back(factor == 1 ? atom->text : fmt::format("{} * {}", atom->text, factor));
  }
  if (constant_ != 0 || parts.empty()) parts.push_back(std::to_string(constant_));
  return fmt::format("{}", fmt::join(parts, " + "));
}

Index operator+(Index a, const Index& b) {
  a.constant_ += b.constant_;
  for (const Index::Term& term : b.terms_) {
    const auto place = std::ranges::find_if(
        a.terms_, [&](const Index::Term& other) { return other.atom->text >= term.atom->text; });
    if (place == a.terms_.end() || place->atom->text != term.atom->text) {
      a.terms_.insert(place, term);
    } else if ((place->factor += term.factor) == 0) {
      a.terms_.erase(place);
    }
  }
  return a;
}

Index operator*(Index a, int64_t factor) {
  if (factor == 0) return 0;
  a.constant_ *= factor;
  for (Index::Term& term : a.terms_) term.factor *= factor;
  return a;
}

std::pair<Index, Index> Index::split(int64_t divisor) const {
  Index whole;
  Index rest = constant_;
  for (const auto& [atom, factor] : terms_) {
    if (factor % divisor == 0) {
      whole.terms_.push_back({atom, factor / divisor});
    } else {
      rest.terms_.push_back({atom, factor});
    }
  }
  whole.constant_ = floor_div(rest.low(), divisor);
  rest.constant_ -= whole.constant_ * divisor;
  return {whole, rest};
}

int64_t Index::common_unit(int64_t divisor) const {
  std::vector<int64_t> candidates{std::gcd(alignment(), divisor)};
  for (const Term& term : terms_) candidates.push_back(std::gcd(term.factor, divisor));
  int64_t best = 1;
  for (const int64_t unit : candidates) {
    if (unit > best && split(unit).second.high() < unit) best = unit;
  }
  return best;
}

Index operator/(const Index& a, int64_t divisor) {
  using Atom = Index::Atom;
  const auto [whole, rest] = a.split(divisor);
  if (rest.high() < divisor) return whole;
  if (const int64_t unit = rest.common_unit(divisor); unit > 1) {
    return whole + rest.split(unit).first / (divisor / unit);
  }
  const Atom& first = *rest.terms_[0].atom;
  if (first.kind == Atom::Kind::quotient && rest.text() == first.text) {
    return whole + first.operand / (first.divisor * divisor);
  }
  return whole + Index(Atom{fmt::format("DIV({}, {})", rest.text(), divisor), rest.low() / divisor,
                            rest.high() / divisor, Atom::Kind::quotient, rest, divisor});
}

Index operator%(const Index& a, int64_t divisor) {
  using Atom = Index::Atom;
  Index rest = a.split(divisor).second;
  if (rest.high() < divisor) return rest;
  if (const int64_t unit = rest.common_unit(divisor); unit > 1) {
    const auto [units, small] = rest.split(unit);
    return units % (divisor / unit) * unit + small;
  }
  return Index(Atom{fmt::format("MOD({}, {})", rest.text(), divisor), 0, divisor - 1,
                    Atom::Kind::remainder, rest, divisor});
}

Index Index::recombined() const {
  for (const Term& term : terms_) {
    const Atom& atom = *term.atom;
    if (atom.kind != Atom::Kind::remainder) continue;
    const Index quotient = atom.operand / atom.divisor;
    Index others = *this + quotient * (-atom.divisor * term.factor);
    if (others.terms_.size() + quotient.terms_.size() != terms_.size()) continue;
    std::erase_if(others.terms_, [&](const Term& other) { return other.atom == term.atom; });
    return (others + atom.operand * term.factor).recombined();
  }
  return *this;
}

Condition operator&&(const Condition& a, const Condition& b) {
  if (a.never() || b.always()) return a;
  if (b.never() || a.always()) return b;
  return Condition(a.text() + " & " + b.text());
}

namespace {

// Whether `index - bound` is negative, in the same words for all the lanes of one vector.
Condition compare(const Index& index, int64_t bound, bool below) {
  if (index.high() < bound) return below;
  if (index.low() >= bound) return !below;
  const int64_t unit = index.alignment();
  return Condition(fmt::format("({} {} {})", ((index - index.constant()) / unit).text(),
                               below ? "<" : ">=", ceil_div(bound - index.constant(), unit)));
}

}  // namespace

Condition less(const Index& index, int64_t bound) { return compare(index, bound, true); }

Condition within(const Index& index, int64_t size) {
  return compare(index, 0, false) && less(index, size);
}

Index clamp(const Index& index, int64_t low, int64_t high) {
  if (index.low() >= low && index.high() <= high) return index;
  std::string text = index.text();
  if (index.low() < low) text = fmt::format("MAX({}, {})", text, low);
  if (index.high() > high) text = fmt::format("MIN({}, {})", text, high);
  return {text, std::clamp(index.low(), low, high), std::clamp(index.high(), low, high)};
}

Index absolute(const Index& index) {
  if (index.low() >= 0) return index;
  if (index.high() <= 0) return index * -1;
  return {fmt::format("ABS({})", index.text()), 0, std::max(-index.low(), index.high())};
}

Index confine(const Index& index, int64_t size) {
  if (index.low() >= 0 && index.high() < size) return index;
  // Whole vectors move, so that they stay vectors.
  const int64_t unit = std::gcd(index.alignment(), size);
  return clamp(index / unit, 0, size / unit - 1) * unit + index % unit;
}

Index offset_of(const Point& point, const Shape& strides) {
  Index sum;
  for (int axis = 0; axis < strides.rank(); ++axis) sum = sum + point[axis] * strides[axis];
  return sum.recombined();
}

std::vector<Index> offsets_of(const Points& points, const Shape& strides) {
  std::vector<Index> offsets;
  offsets.reserve(points.size());
  for (const Point& point : points) offsets.push_back(offset_of(point, strides));
  return offsets;
}

Point unflatten(Index position, const Shape& shape) {
  Point point(shape.rank());
  int outermost = 0;
  while (outermost < shape.rank() && shape[outermost] == 1) ++outermost;
  for (int axis = shape.rank() - 1; axis > outermost; --axis) {
    point[axis] = position % shape[axis];
    position = position / shape[axis];
  }
  if (outermost < shape.rank()) point[outermost] = position;
  return point;
}

}  // namespace pippin::gpu

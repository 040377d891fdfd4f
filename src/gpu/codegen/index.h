#pragma once

#include <memory>
#include <string>
#include <vector>

#include "pippin/shape.h"

namespace pippin::gpu {

/// An integer in a kernel, as a constant plus multiples of atoms whose ranges are known. Arithmetic
/// simplifies, so that a chain of reshapes costs nothing and neighbouring elements are seen to be
/// neighbours, which is how loads and stores become vectors.
class Index {
 public:
  Index(int64_t constant = 0) : constant_(constant) {}
  /// A kernel's variable, or any expression in parentheses, that lies in [low, high].
  Index(std::string text, int64_t low, int64_t high);

  int64_t low() const { return bound(false); }
  int64_t high() const { return bound(true); }
  bool is_constant() const { return terms_.empty(); }
  int64_t constant() const { return constant_; }
  /// The largest number that divides every value of `*this - constant()`; 0 for a constant.
  int64_t alignment() const;
  std::string text() const;

  friend Index operator+(Index a, const Index& b);
  friend Index operator-(const Index& a, const Index& b) { return a + b * -1; }
  friend Index operator*(Index a, int64_t factor);
  // As in Python, these round down. The divisor is positive.
  friend Index operator/(const Index& a, int64_t divisor);
  friend Index operator%(const Index& a, int64_t divisor);

  /// With each quotient and remainder of one number put together again.
  Index recombined() const;

 private:
  struct Atom;
  struct Term {
    std::shared_ptr<const Atom> atom;
    int64_t factor;
  };

  explicit Index(Atom atom);
  int64_t bound(bool upper) const;
  /// `*this` as `divisor * first + second`, where `second` keeps the terms that don't divide.
  std::pair<Index, Index> split(int64_t divisor) const;
  /// The largest factor of `divisor` such that `split` leaves less than it; else 1.
  int64_t common_unit(int64_t divisor) const;

  std::vector<Term> terms_;  // Ordered by their atoms' text.
  int64_t constant_ = 0;
};

/// A truth value in a kernel.
class Condition {
 public:
  Condition(bool value = true) : text_(value ? "1" : "0") {}
  explicit Condition(std::string text) : text_(std::move(text)) {}

  bool always() const { return text_ == "1"; }
  bool never() const { return text_ == "0"; }
  const std::string& text() const { return text_; }

  friend Condition operator&&(const Condition& a, const Condition& b);

 private:
  std::string text_;
};

Condition less(const Index& index, int64_t bound);
/// Whether it lies in [0, size).
Condition within(const Index& index, int64_t size);

Index clamp(const Index& index, int64_t low, int64_t high);
Index absolute(const Index& index);
/// `index` where it lies in [0, size), and elsewhere some number that does. Kernels read there and
/// drop the value: unlike a branch, that lets loads run ahead of their use.
Index confine(const Index& index, int64_t size);

/// The coordinates of an element.
using Point = std::vector<Index>;
/// The elements that one thread handles together.
using Points = std::vector<Point>;

Index offset_of(const Point& point, const Shape& strides);
std::vector<Index> offsets_of(const Points& points, const Shape& strides);
/// The point at a row-major position.
Point unflatten(Index position, const Shape& shape);

}  // namespace pippin::gpu

// Evaluates an expression one function at a time over blocks that stay in the first cache. That is
// as fast as compiled code for all but the cheapest functions, and needs no compiler.

#include "ops/pointwise.h"

#include "base/fail.h"
#include "base/short_list.h"
#include "cpu/copy.h"
#include "cpu/factories.h"
#include "cpu/loops.h"
#include "cpu/machine.h"
#include "cpu/panels.h"
#include "cpu/simd/functions.h"
#include "cpu/simd/move.h"
#include "cpu/simd/multiply.h"

namespace pippin::cpu {
namespace {

using ops::Function;
using ops::Term;

constexpr int64_t kBlock = 512;
constexpr int64_t kSmallBlock = 64;
// One more line keeps the buffers from all beginning in the same cache set.
constexpr int64_t kBufferFloats = kBlock + 16;

double cycles_per_vector(Function function) {
  if (function == Function::pow) return 40;
  if (function >= Function::exp && function <= Function::atanh) return 12;
  if (function >= Function::elu && function <= Function::gelu_tanh) return 12;
  return 1.5;
}

class Pointwise final : public Kernel {
 public:
  explicit Pointwise(const Site& site)
      : Kernel("pointwise", site), inputs_(site.input_count()), lanes_(simd::unit().lanes) {
    require<UnsupportedError>(inputs_ < Loops::kMaxArrays,
                              "an expression has {} inputs; at most {}", inputs_,
                              Loops::kMaxArrays - 1);
    allow_any_box();
    take_any_strides();
    compile(site.node.as<ops::Pointwise>()->terms);
  }

  void run(const Call& call) const override {
    const int rank = call.box.rank();
    ShortList<Shape, Loops::kMaxArrays> strides;
    std::array<float*, Loops::kMaxArrays> corners;
    for (int array = 0; array <= inputs_; ++array) {
      const ArrayView& view = array == 0 ? call.outputs[0] : call.inputs[array - 1];
      corners[array] = static_cast<float*>(view.data);
      Shape& steps = strides.push_back({});
      for (int axis = 0; axis < rank; ++axis) {
        const int own = axis - rank + view.shape.rank();
        steps.push_back(own >= 0 && view.shape[own] > 1 ? view.strides[own] : 0);
        corners[array] += call.box.begin[axis] * steps[axis];
      }
    }
    Loops loops(call.box.shape(), strides.items());
    if (loops.size(0) * loops.size(1) < kSmallBlock) loops.lengthen(1, kSmallBlock);

    // A block is a piece of one long row, or several short rows.
    const int64_t columns = std::min(loops.size(0), kBlock);
    const int64_t rows = takes_single_rows(loops) ? 1 : even_piece(loops.size(1), kBlock / columns);
    Block block(reinterpret_cast<float*>(call.scratch));
    for (int array = 0; array <= inputs_; ++array) block.arrays.push_back({corners[array]});
    for (const auto& [buffer, value] : literals_) {
      simd::move({1, std::max(rows * columns, lanes_), &value, 0, 0, block.buffer(buffer), 0});
    }
    loops.walk(2, [&](const Loops::Offsets& offsets) {
      for (int64_t top = 0; top < loops.size(1); top += rows) {
        for (int64_t left = 0; left < loops.size(0); left += columns) {
          block.rows = std::min(rows, loops.size(1) - top);
          block.columns = std::min(columns, loops.size(0) - left);
          for (int array = 0; array <= inputs_; ++array) {
            block.arrays[array].corner = corners[array] + offsets[array] +
                                         top * loops.stride(1, array) +
                                         left * loops.stride(0, array);
          }
          evaluate(loops, block);
        }
      }
    });
  }

  double cycles(const Box& box) const override {
    return 60 + vector_cycles_ * static_cast<double>(box.elements()) / static_cast<double>(lanes_);
  }

  int64_t scratch_bytes(const Box& /*box*/) const override {
    return buffers_ * kBufferFloats * kFloatBytes;
  }

 private:
  // Operands are buffer numbers. Buffer 0 stands for the output and the next ones for the inputs;
  // those are used only if the array itself can't be.
  struct Step {
    Term term;
    simd::ArrayFunction<float> on_floats;
    simd::ArrayFunction<int32_t> on_integers;
    std::array<int, 3> operands;
    int result;
  };

  struct Block {
    struct Array {
      float* corner;
      // What its buffer holds already.
      const float* gathered_from = nullptr;
      int64_t gathered_count = 0;
    };

    explicit Block(float* scratch) : scratch(scratch) {}

    float* scratch;
    int64_t rows = 0;
    int64_t columns = 0;
    ShortList<Array, Loops::kMaxArrays> arrays;

    float* buffer(int number) const { return scratch + number * kBufferFloats; }
  };

  // Rows with gaps between them would have to be copied together, which pays only for short ones.
  bool takes_single_rows(const Loops& loops) const {
    bool gaps = false;
    for (int array = 0; array <= inputs_; ++array)
      gaps |= loops.stride(0, array) == 1 && loops.stride(1, array) > loops.size(0);
    return gaps && loops.size(0) >= 10 * lanes_;
  }

  void compile(const std::vector<Term>& terms) {
    std::vector<size_t> last_use(terms.size());
    for (size_t i = 0; i < terms.size(); ++i) {
      for (int j = 0; j < terms[i].arity(); ++j) last_use[terms[i].arguments[j]] = i;
    }

    buffers_ = inputs_ + 1;
    std::vector<int> buffer_of;
    std::vector<int> unused;
    for (size_t i = 0; i < terms.size(); ++i) {
      const Term& term = terms[i];
      if (term.kind == Term::Kind::input) {
        buffer_of.push_back(term.arguments[0] + 1);
        continue;
      }
      if (term.kind == Term::Kind::literal) {
        literals_.emplace_back(buffers_, held_bits(term.value, term.integer));
        buffer_of.push_back(buffers_++);
        continue;
      }
      if (unused.empty()) unused.push_back(buffers_++);
      Step step{term,
                simd::on_floats(term.function),
                simd::on_integers(term.function),
                {},
                i + 1 == terms.size() ? 0 : unused.back()};
      unused.pop_back();
      buffer_of.push_back(step.result);
      for (int j = 0; j < 3; ++j) {
        const int argument = term.arguments[j < term.arity() ? j : 0];
        step.operands[j] = buffer_of[argument];
        if (terms[argument].arity() > 0 && last_use[argument] == i) {
          unused.push_back(buffer_of[argument]);
          last_use[argument] = 0;
        }
      }
      steps_.push_back(step);
      vector_cycles_ += term.kind == Term::Kind::call ? cycles_per_vector(term.function) : 4;
    }
    result_ = buffer_of.back();
  }

  void evaluate(const Loops& loops, Block& block) const {
    const int64_t count = block.rows * block.columns;
    std::array<float*, Loops::kMaxArrays> operands;
    for (int array = 0; array <= inputs_; ++array) {
      const int64_t row_stride = loops.stride(1, array);
      const bool in_place = count >= lanes_ && loops.stride(0, array) == 1 &&
                            (block.rows == 1 || row_stride == block.columns);
      operands[array] = in_place ? block.arrays[array].corner : block.buffer(array);
      if (in_place || array == 0 ||
          (block.arrays[array].gathered_from == block.arrays[array].corner &&
           block.arrays[array].gathered_count >= count)) {
        continue;
      }
      simd::move({block.rows, block.columns, block.arrays[array].corner, row_stride,
                  loops.stride(0, array), operands[array], block.columns});
      block.arrays[array].gathered_from = block.arrays[array].corner;
      block.arrays[array].gathered_count = count;
    }

    const auto floats = [&](int number) {
      return number <= inputs_ ? operands[number] : block.buffer(number);
    };
    const auto integers = [&](int number) { return reinterpret_cast<int32_t*>(floats(number)); };
    for (const Step& step : steps_) {
      const auto [a, b, c] = step.operands;
      if (step.term.kind == Term::Kind::call && !step.term.integer) {
        step.on_floats(floats(a), floats(b), floats(c), floats(step.result), count);
      } else if (step.term.kind == Term::Kind::call) {
        step.on_integers(integers(a), integers(b), integers(c), integers(step.result), count);
      } else if (step.term.integer) {
        simd::truncate(floats(a), integers(step.result), count);
      } else {
        simd::convert({1, count, integers(a), 0, 1, floats(step.result)}, DType::int32,
                      DType::float32);
      }
    }
    if (floats(result_) != block.arrays[0].corner) {
      simd::move({block.rows, block.columns, floats(result_), block.columns, 1,
                  block.arrays[0].corner, loops.stride(1, 0), loops.stride(0, 0)});
    }
  }

  int inputs_;
  int64_t lanes_;
  std::vector<Step> steps_;
  std::vector<std::pair<int, uint32_t>> literals_;  // A buffer, and the bits to fill it with.
  int buffers_ = 0;
  int result_ = 0;
  double vector_cycles_ = 1;
};

}  // namespace

KernelPointer make_pointwise(const Site& site) { return std::make_unique<Pointwise>(site); }

}  // namespace pippin::cpu

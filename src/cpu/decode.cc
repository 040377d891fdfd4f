// The kernels that read a constant as its file holds it, and give just the floats that are needed.

#include "cpu/decode.h"

#include <cstring>

#include "base/arithmetic.h"
#include "cpu/factories.h"
#include "cpu/loops.h"
#include "cpu/machine.h"
#include "graph/coded.h"
#include "ops/gather.h"
#include "ops/rules.h"

namespace pippin::cpu {
namespace {

using Kind = graph::Coding::Kind;

// A mapped file's pages are released after this many bytes. The system maps them in groups, so
// about as many more are resident.
constexpr int64_t kMappedPiece = 64 << 10;

// Its packed bytes are the parameters and then, unless they stay in the file, the codes.
class Decoding : public Kernel {
 public:
  void pack(std::span<const ArrayView> inputs, std::byte* packed) const override {
    if (parameter_bytes_ > 0) std::memcpy(packed, inputs[1].data, parameter_bytes_);
    if (!mapped_)
      std::memcpy(packed + parameter_bytes_, inputs[0].data,
                  traits_.packed_bytes - parameter_bytes_);
  }

  double cycles(const Box& box) const override {
    const double per_element = coding_.kind == Kind::floats ? 1 : 4;
    const double mapping =
        mapped_ ? 8000 + 0.3 * static_cast<double>(coding_.code_bytes(span_of(box))) : 0;
    return per_element * static_cast<double>(box.elements()) + mapping;
  }

  // Never written: it stands for the file's pages while they are read.
  int64_t scratch_bytes(const Box& /*box*/) const override {
    return mapped_ ? 3 * kMappedPiece : 0;
  }

 protected:
  Decoding(Traits traits, const std::shared_ptr<const graph::Coded>& coded, int64_t elements,
           bool mapped)
      : Kernel(std::move(traits)), coding_(coded->coding), mapped_(mapped ? coded : nullptr) {
    if (coding_.kind != Kind::floats) {
      parameter_bytes_ = ceil_div(elements / coding_.columns, coding_.block_rows) *
                         ceil_div(coding_.columns, coding_.block_columns) *
                         coding_.parameters_per_block() * kFloatBytes;
    }
    traits_.packs_codes = true;
    traits_.packed_bytes = parameter_bytes_ + (mapped ? 0 : coding_.code_bytes(elements));
    traits_.packed_axis = kNoAxis;
    traits_.name += mapped ? " from the file" : "";
  }

  // The elements of the constant between the first and the last that a box reads.
  virtual int64_t span_of(const Box& box) const { return box.elements(); }

  // `released` is the element at which the file was last released.
  void decode(const Call& call, int64_t first, std::span<float> values, int64_t& released) const {
    const std::string_view held(reinterpret_cast<const char*>(call.packed) + parameter_bytes_,
                                traits_.packed_bytes - parameter_bytes_);
    const int64_t piece = mapped_ ? kMappedPiece * 8 / coding_.bits : std::ssize(values);
    while (!values.empty()) {
      const int64_t count = std::min(piece, std::ssize(values));
      if (mapped_ && std::abs(first + count - released) > piece) {
        release_file();
        released = first;
      }
      graph::decode(coding_, mapped_ ? mapped_->codes : held,
                    reinterpret_cast<const float*>(call.packed), first, values.first(count));
      first += count;
      values = values.subspan(count);
    }
  }

  void release_file() const {
    if (mapped_) mapped_->release(mapped_->codes);
  }

 private:
  graph::Coding coding_;
  std::shared_ptr<const graph::Coded> mapped_;
  int64_t parameter_bytes_ = 0;
};

class Decode final : public Decoding {
 public:
  Decode(const graph::Constant& constant, bool mapped)
      : Decoding(
            {.name = "weights", .align = constant.type().shape, .grain = constant.type().shape},
            constant.coded(), constant.type().shape.elements(), mapped),
        dense_(dense_strides(constant.type().shape)) {
    allow_any_box();
  }

  void run(const Call& call) const override {
    const ArrayView& output = call.outputs[0];
    const Loops loops(call.box.shape(), std::array{output.strides, dense_});
    const bool runs = loops.stride(0, 0) == 1 && loops.stride(0, 1) == 1;
    const int64_t first = ops::offset_of(call.box.begin, dense_);
    const size_t count = runs ? loops.size(0) : 1;
    int64_t released = first;
    loops.walk(runs ? 1 : 0, [&](const Loops::Offsets& offsets) {
      decode(call, first + offsets[1], {address(output, call.box.begin) + offsets[0], count},
             released);
    });
    release_file();
  }

 private:
  int64_t span_of(const Box& box) const override {
    int64_t span = 1;
    for (int axis = 0; axis < box.rank(); ++axis) span += (box.size(axis) - 1) * dense_[axis];
    return span;
  }

  Shape dense_;
};

// An embedding: of a large table only the rows that are asked for are decoded.
class CodedGather final : public Decoding {
 public:
  explicit CodedGather(const Site& site)
      : Decoding({.name = "gather",
                  .align = site.output().shape,
                  .grain = site.output().shape,
                  .input_inner = {{}, {}},
                  .output_inner = ops::Axes().set(2),
                  .packed_inputs = {0}},
                 site.constant(0)->coded(), site.input(0).shape.elements(),
                 site.economy == Economy::mapped) {
    allow_any_box();
  }

  void run(const Call& call) const override {
    const Box& box = call.box;
    const Shape& table = call.inputs[0].shape;
    const ArrayView& indices = call.inputs[1];
    int64_t released = 0;
    for (int64_t a = box.begin[0]; a < box.end[0]; ++a) {
      for (int64_t m = box.begin[1]; m < box.end[1]; ++m) {
        const int32_t index = *address<int32_t>(indices, {indices.shape[0] == 1 ? 0 : a, m, 0});
        const int64_t row = a * table[1] + ops::Gather::position(index, table[1]);
        float* to = address(call.outputs[0], {a, m, box.begin[2]});
        decode(call, row * table[2] + box.begin[2], {to, static_cast<size_t>(box.size(2))},
               released);
      }
    }
    release_file();
  }
};

}  // namespace

KernelPointer make_decode(const graph::Constant& constant, Economy economy) {
  return std::make_unique<Decode>(constant, economy == Economy::mapped);
}

KernelPointer make_coded_gather(const Site& site) {
  const graph::Constant* table = site.constant(0);
  const bool suits = table != nullptr && site.input(1).shape[2] == 1 &&
                     site.input(0).shape[2] > 1 &&
                     site.input(0).shape.elements() > 2 * site.output().shape.elements() &&
                     is_decoded(*table, std::max(site.economy, Economy::compressed));
  return suits ? std::make_unique<CodedGather>(site) : nullptr;
}

bool is_decoded(const graph::Constant& constant, Economy economy) {
  if (!constant.coded() || economy < Economy::compressed) return false;
  const graph::Coding& coding = constant.coded()->coding;
  const int64_t elements = constant.type().shape.elements();
  return economy == Economy::mapped ? coding.code_bytes(elements) >= kMappedPiece
                                    : coding.bits < 32 && elements >= 4096;
}

}  // namespace pippin::cpu

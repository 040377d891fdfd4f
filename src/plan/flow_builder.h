#pragma once

#include <map>

#include "plan/dataflow.h"

namespace pippin::plan {

/// Adds tensors, jobs and weights to a dataflow, and keeps the links between them right.
class FlowBuilder {
 public:
  explicit FlowBuilder(cpu::Economy economy) : economy_(economy) {}

  int add_tensor(DType dtype, const Shape& shape, const Order& order,
                 Tensor::Home home = Tensor::Home::arena, int index = kNone);
  Access all_of(int tensor) const;

  int add_job(Job job);
  int add_copy(const Access& from, int to);
  /// A copy in another layout.
  Access relaid(const Access& from, const Order& order);

  Access constant_access(const graph::Constant& constant, const Order& order);

  /// Row-major floats, which are held in 16 bits between their uses.
  Access narrow_constant_access(const graph::Constant& constant);

  // Both give the tensor of a kernel's packed weights; the first `kNone` if the second is needed.
  int pack_at_load(const cpu::Site& site, const SharedKernel& kernel);
  int pack_in_step(const SharedKernel& kernel, std::vector<Access> inputs,
                   std::vector<std::string> layers);

  /// Adds the jobs with which large tensors can be stored in 16 bits.
  void allow_narrow_storage();

  Dataflow flow;

 private:
  int add_weights(DType dtype, const Shape& shape, const Order& order, graph::Packing packing);
  int add_packed_codes(const graph::Constant& constant, const SharedKernel& kernel);
  Access held(const graph::Constant& constant, DType dtype, const Order& order);
  Access decoded(const graph::Constant& constant, const Order& order);
  void count_reading(const graph::Constant& constant);

  cpu::Economy economy_;
  std::map<std::pair<uint64_t, int64_t>, int> weights_;  // By key and size.
};

}  // namespace pippin::plan

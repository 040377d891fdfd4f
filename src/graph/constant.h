#pragma once

#include <functional>

#include "graph/tensor.h"

namespace pippin::graph {

struct Coded;

/// Elements known before any prediction. Large ones are only a recipe (decode these bytes of the
/// file, transpose that constant), so that weights exist once, in the form their kernel packed.
class Constant {
 public:
  using Reader = std::function<Tensor()>;

  /// Its key is a hash of its content.
  explicit Constant(const Tensor& tensor);

  /// Equal keys promise equal elements within one model, however often it is lowered: that is how
  /// plans for different input shapes share packed weights. `reader` may run on any thread.
  Constant(const Type& type, uint64_t key, Reader reader, std::shared_ptr<const Coded> coded = {})
      : type_(type),
        key_(key),
        reader_(std::make_shared<Reader>(std::move(reader))),
        coded_(std::move(coded)) {}

  const Type& type() const { return type_; }
  uint64_t key() const { return key_; }
  /// The same elements in row-major order, as the file holds them; null if they aren't there so.
  const std::shared_ptr<const Coded>& coded() const { return coded_; }

  /// Follows the recipe each time. The result may be the file's own bytes: never write to it, and
  /// keep it no longer than it takes to pack it.
  Tensor read() const { return (*reader_)(); }

 private:
  Type type_;
  uint64_t key_;
  std::shared_ptr<const Reader> reader_;
  std::shared_ptr<const Coded> coded_;
};

}  // namespace pippin::graph

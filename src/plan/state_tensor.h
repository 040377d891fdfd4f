#pragma once

#include <memory>

#include "base/arrays.h"
#include "pippin/feature.h"

namespace pippin::plan {

/// One tensor of a model's state. Its elements stay on the device that last ran with them.
class StateTensor {
 public:
  /// The elements on a device.
  class Remote {
   public:
    virtual ~Remote() = default;
    virtual void read(const ArrayView& target) const = 0;
  };

  explicit StateTensor(Array host) : host_(std::move(host)) {}

  const Shape& shape() const { return host_.shape; }
  Remote* remote() const { return remote_.get(); }

  /// Brings the elements to the host, if they are elsewhere.
  const Array& host() {
    if (remote_) remote_->read(host_);
    remote_.reset();
    return host_;
  }
  /// From now on, `remote` has the elements.
  void move_to(std::unique_ptr<Remote> remote) { remote_ = std::move(remote); }

  void read(const ArrayView& target) const {
    if (remote_) return remote_->read(target);
    copy_array(host_, target);
  }
  void write(const ArrayView& values) {
    copy_array(values, host_);
    remote_.reset();
  }

 private:
  Array host_;
  std::unique_ptr<Remote> remote_;
};

}  // namespace pippin::plan

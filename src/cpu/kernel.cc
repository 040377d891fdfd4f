#include "cpu/kernel.h"

namespace pippin::cpu {

Kernel::Kernel(std::string name, const Site& site) {
  const ops::Axes every_axis = ops::Axes().set();
  traits_.name = std::move(name);
  traits_.align = traits_.grain = site.output().shape;
  traits_.input_inner.assign(site.input_count(), every_axis);
  traits_.output_inner = every_axis;
}

void Kernel::allow_any_box(ops::Axes whole) {
  for (int axis = 0; axis < traits_.align.rank(); ++axis) {
    if (!whole[axis]) traits_.align[axis] = traits_.grain[axis] = 1;
  }
}

void Kernel::take_any_strides() {
  std::ranges::fill(traits_.input_inner, ops::Axes());
  traits_.output_inner.reset();
}

void Kernel::take_channels_innermost() {
  std::ranges::fill(traits_.input_inner, kChannelAxis);
  traits_.output_inner = kChannelAxis;
}

}  // namespace pippin::cpu

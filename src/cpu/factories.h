#pragma once

#include "cpu/kernel.h"

// Each gives a kernel for a node of its primitive, or null if it doesn't take this one.
namespace pippin::cpu {

KernelPointer make_direct_conv(const Site& site);
KernelPointer make_narrow_conv(const Site& site);
KernelPointer make_tap_conv(const Site& site);
KernelPointer make_winograd_conv(const Site& site);
KernelPointer make_depthwise_conv(const Site& site);
KernelPointer make_grouped_conv(const Site& site);
KernelPointer make_matmul(const Site& site);
KernelPointer make_pool(const Site& site);
KernelPointer make_resize(const Site& site);
KernelPointer make_pointwise(const Site& site);
KernelPointer make_softmax(const Site& site);
KernelPointer make_normalize(const Site& site);
KernelPointer make_reduce(const Site& site);
KernelPointer make_pad(const Site& site);
KernelPointer make_concat(const Site& site);
KernelPointer make_shuffle(const Site& site);
KernelPointer make_custom(const Site& site);
KernelPointer make_gather(const Site& site);
/// For a large constant table; null for any other.
KernelPointer make_coded_gather(const Site& site);
KernelPointer make_scatter(const Site& site);
KernelPointer make_sort(const Site& site);
KernelPointer make_scan(const Site& site);
KernelPointer make_random(const Site& site);
KernelPointer make_recurrent(const Site& site);
KernelPointer make_suppress(const Site& site);

/// The kernel that `make` gives for an op with these inputs, as a part of the kernel for `outer`.
KernelPointer make_part(KernelPointer (*make)(const Site&), std::shared_ptr<const graph::Op> op,
                        std::vector<graph::Value> inputs, const Site& outer);

/// A kernel's time for its whole output, with its weights coming from main memory.
double whole_cycles(const Kernel& kernel, const Site& site);

/// The better of two kernels for a site; either may be null.
KernelPointer better_of(KernelPointer a, KernelPointer b, const Site& site);

}  // namespace pippin::cpu

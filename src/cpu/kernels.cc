#include "base/fail.h"
#include "cpu/factories.h"
#include "cpu/machine.h"

namespace pippin::cpu {
namespace {

struct Entry {
  std::string_view primitive;
  KernelPointer (*make)(const Site&);
};

// Reshape, slice and transpose are strides, and moments ride on another kernel: see src/plan.
constexpr Entry kKernels[] = {
    // NOLINT(*-avoid-c-arrays): rows are added without a count.
    {"concat", make_concat},     {"conv", make_depthwise_conv},
    {"conv", make_direct_conv},  {"conv", make_winograd_conv},
    {"matmul", make_matmul},     {"normalize", make_normalize},
    {"pad", make_pad},           {"pointwise", make_pointwise},
    {"pool", make_pool},         {"reduce", make_reduce},
    {"resize", make_resize},     {"shuffle", make_shuffle},
    {"softmax", make_softmax},   {"gather", make_gather},
    {"scatter", make_scatter},   {"sort", make_sort},
    {"scan", make_scan},         {"random", make_random},
    {"suppress", make_suppress}, {"custom", make_custom},
};

}  // namespace

double whole_cycles(const Kernel& kernel, const Site& site) {
  return overlapped(kernel.cycles(Box::whole(site.output().shape)),
                    static_cast<double>(kernel.traits().packed_bytes) / kMemoryBytesPerCycle);
}

KernelPointer make_kernel(const Site& site) {
  KernelPointer best;
  for (const Entry& entry : kKernels) {
    if (entry.primitive != site.node.op->name()) continue;
    KernelPointer kernel = entry.make(site);
    if (kernel && (!best || whole_cycles(*kernel, site) < whole_cycles(*best, site))) {
      best = std::move(kernel);
    }
  }
  require<UnsupportedError>(best != nullptr, "no CPU kernel takes this {}", site.node.op->name());
  return best;
}

}  // namespace pippin::cpu

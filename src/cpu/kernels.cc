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
constexpr auto kKernels = std::to_array<Entry>({
    {"concat", make_concat},       {"conv", make_depthwise_conv}, {"conv", make_direct_conv},
    {"conv", make_winograd_conv},  {"custom", make_custom},       {"gather", make_gather},
    {"matmul", make_matmul},       {"normalize", make_normalize}, {"pad", make_pad},
    {"pointwise", make_pointwise}, {"pool", make_pool},           {"random", make_random},
    {"reduce", make_reduce},       {"resize", make_resize},       {"scan", make_scan},
    {"scatter", make_scatter},     {"shuffle", make_shuffle},     {"softmax", make_softmax},
    {"sort", make_sort},           {"suppress", make_suppress},
});

}  // namespace

double whole_cycles(const Kernel& kernel, const Site& site) {
  const int64_t read = kernel.traits().packed_axis == kNoAxis ? 0 : kernel.traits().packed_bytes;
  return overlapped(kernel.cycles(Box::whole(site.output().shape)),
                    static_cast<double>(read) / kMemoryBytesPerCycle);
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

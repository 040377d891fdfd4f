#pragma once

#include "cpu/kernel.h"

namespace pippin::cpu {

/// Whether a constant is to be decoded for each use, unless a kernel reads its codes itself.
bool is_decoded(const graph::Constant& constant, Economy economy);

/// A kernel without inputs that makes any box of such a constant.
KernelPointer make_decode(const graph::Constant& constant, Economy economy);

}  // namespace pippin::cpu

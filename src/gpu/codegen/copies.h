#pragma once

#include "gpu/codegen/code.h"

// The macros that move data into shared memory. Their indices and barriers count granules.
namespace pippin::gpu {

/// Defines PERMUTED, and COPY_GRANULE with its COMMIT_COPIES and AWAIT_COPIES. Where the device has
/// clusters, also COPY_BULK, and SEND to another group's shared memory; both report to a barrier,
/// which waits for a number of bytes.
void define_copies(Code& code);

}  // namespace pippin::gpu

#pragma once

#include <cstdint>

// This program's own `operator new`, which counts and can be made to fail.
namespace pippin::test {

/// Calls so far, on all threads.
int64_t allocation_count();
/// Blocks not yet deleted.
int64_t live_allocations();

/// Makes the allocation after `skipped` more throw `std::bad_alloc`, once; -1 for none.
void fail_allocation(int64_t skipped);

}  // namespace pippin::test

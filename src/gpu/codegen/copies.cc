#include "gpu/codegen/copies.h"

namespace pippin::gpu {
namespace {

constexpr const char* kPlain = R"(#define COPY_GRANULE(index, source, valid) \
  shared[index] = (valid) ? *(GLOBAL const uint4*)(source) : make_uint4(0, 0, 0, 0)
#define COMMIT_COPIES()
#define AWAIT_COPIES(pending))";

constexpr const char* kAsynchronous =
    R"(#define SHARED_ADDRESS(index) ((uint)__cvta_generic_to_shared(shared) + 16 * (uint)(index))
#define COPY_GRANULE(index, source, valid) \
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" \
               :: "r"(SHARED_ADDRESS(index)), "l"(source), "r"((valid) ? 16 : 0))
#define COMMIT_COPIES() asm volatile("cp.async.commit_group;")
#define AWAIT_COPIES(pending) \
  asm volatile("cp.async.wait_group " #pending ";" COPY_FENCE ::: "memory"))";

// One thread prepares a barrier, and for each use tells it what to expect; all threads await it.
// A group may send once it has met its cluster, after which all their barriers are prepared.
constexpr const char* kCounted = R"(#define PREPARE_BARRIER(barrier) \
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async.shared::cta;" \
               :: "r"(SHARED_ADDRESS(barrier)) : "memory")
#define EXPECT_BYTES(barrier, bytes) \
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" \
               :: "r"(SHARED_ADDRESS(barrier)), "r"((int)(bytes)) : "memory")
#define AWAIT_BYTES(barrier, parity) \
  asm volatile("{.reg .pred done; WAIT: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;" \
               "@!done bra WAIT;}" :: "r"(SHARED_ADDRESS(barrier)), "r"((int)(parity)) : "memory")
#define COPY_BULK(index, source, bytes, barrier) \
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes " \
               "[%0], [%1], %2, [%3];" \
               :: "r"(SHARED_ADDRESS(index)), "l"(source), "r"(bytes), "r"(SHARED_ADDRESS(barrier)) \
               : "memory")
#define JOIN_CLUSTER() \
  asm volatile("fence.mbarrier_init.release.cluster; barrier.cluster.arrive.relaxed;" ::: "memory")
#define MEET_CLUSTER() asm volatile("barrier.cluster.wait;" ::: "memory")
INLINE uint remote(uint address, int rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}
#define SEND(rank, word, value, barrier) \
  asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.f32 [%0], %1, [%2];" \
               :: "r"(remote(SHARED_ADDRESS(0), rank) + 4 * (uint)(word)), "f"(value), \
                  "r"(remote(SHARED_ADDRESS(barrier), rank)) : "memory")
#define SEND_GRANULE(rank, index, a, b, c, d, barrier) \
  asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 " \
               "[%0], {%1, %2, %3, %4}, [%5];" \
               :: "r"(remote(SHARED_ADDRESS(0), rank) + 16 * (uint)(index)), "f"(a), "f"(b), \
                  "f"(c), "f"(d), "r"(remote(SHARED_ADDRESS(barrier), rank)) : "memory"))";

}  // namespace

void define_copies(Code& code) {
  const Target& target = code.target();
  code.define("#define PERMUTED(index, mask) ((index) ^ ((index) >> 3 & (mask)))");
  // Warpgroups read shared memory by a path of their own.
  code.define(fmt::format("#define COPY_FENCE \"{}\"",
                          target.has_warpgroups() ? " fence.proxy.async.shared::cta;" : ""));
  code.define(target.has_tensor_cores() ? kAsynchronous : kPlain);
  if (target.has_clusters()) code.define(kCounted);
}

}  // namespace pippin::gpu

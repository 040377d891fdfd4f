// The innermost multiplication of a product: on Hopper's warpgroups, on older tensor cores, and in
// plain arithmetic.

#include "gpu/kernels/product.h"

namespace pippin::gpu {
namespace {

enum class Unit : uint8_t { warpgroup, warp, scalar };

Unit unit_for(const Target& target, const Product& product) {
  if (!product.halves || !target.has_tensor_cores()) return Unit::scalar;
  return target.has_warpgroups() ? Unit::warpgroup : Unit::warp;
}

std::vector<int64_t> step_offsets(const Product& product, const Tiling& tiling) {
  std::vector<int64_t> offsets;
  for (const TapStep& step : steps_of(product, tiling)) offsets.push_back(step.offset);
  offsets.resize(tiling.steps, offsets.back());
  return offsets;
}

// `pattern` with each number below `count`.
std::string listed(const char* pattern, int64_t count) {
  std::vector<std::string> items(count);
  for (int64_t i = 0; i < count; ++i) items[i] = fmt::format(fmt::runtime(pattern), i);
  return fmt::format("{}", fmt::join(items, ", "));
}

// A matrix descriptor holds, in granules: the address, from bit 16 the distance between the two
// steps, from bit 32 the distance between sets of 8 rows, and from bit 62 the permutation.
int64_t descriptor_high(const Sheet& sheet, int64_t octet_pitch) {
  const int64_t permutation = sheet.width == 8   ? 1
                              : sheet.width == 4 ? 2
                              : sheet.width == 2 ? 3
                                                 : 0;
  return octet_pitch + (permutation << 30);
}

void multiply_by_warpgroups(Code& code, const Product& product, const Tiling& tiling,
                            const Multiplication& work) {
  const int64_t count = tiling.choice.columns / 2;
  const std::string name = product.right_across ? "multiply_across" : "multiply";
  const std::string constraints = listed("\"+f\"(sums[{}])", count);
  code.define(fmt::format(
      R"(INLINE void {7}(float (&sums)[{0}], uint left, uint left_high, uint right, uint right_high) {{
  asm volatile("{{.reg .b64 a, b; mov.b64 a, {{%{0}, %{2}}}; mov.b64 b, {{%{1}, %{6}}};"
               "wgmma.mma_async.sync.aligned.m64n{3}k16.f32.f16.f16 {{{4}}}, a, b, 1, 1, 1, 0, {8:d};}}"
               : {5} : "r"(left), "r"(right), "r"(left_high), "r"(right_high));
}})",
      count, count + 1, count + 2, tiling.choice.columns, listed("%{}", count), constraints,
      count + 3, name, product.right_across));
  code.define(fmt::format(
      R"(INLINE void settle(float (&sums)[{}]) {{ asm volatile("" : {} :: "memory"); }})", count,
      constraints));
  // Lying across, the first distance is between planes and the second between sets of 8 rows;
  // without a permutation, the other way round.
  const Sheet& right = tiling.right;
  int64_t leading = product.right_across ? right.plane_pitch : right.at<int64_t>(0, 1);
  int64_t striding = 8 * right.width;
  if (product.right_across && right.width == 1) std::swap(leading, striding);
  const auto address = [&](const Index& granule) {
    return code.let("uint", fmt::format("SHARED_ADDRESS(0) / 16 % 16384 + {}", granule.text()));
  };
  const std::vector<int64_t> offsets = step_offsets(product, tiling);
  for (const std::string& sums : work.sums) code.line("settle({});", sums);
  code.line(R"(asm volatile("wgmma.fence.sync.aligned;" ::: "memory");)");
  for (int64_t step = 0; step < tiling.steps; step += 2) {
    for (size_t block = 0; block < work.blocks.size(); ++block) {
      const int64_t start =
          product.right_across ? right.at<int64_t>(8 * step, 0) : right.at<int64_t>(0, step);
      code.line("{}({}, {} + {}u, {}u, {} + {}u, {}u);", name, work.sums[block],
                address(work.blocks[block]),
                offsets[step] + ((offsets[step + 1] - offsets[step]) << 16),
                descriptor_high(tiling.left, tiling.octet_pitch), address(work.right),
                start + (leading << 16), descriptor_high(right, striding));
    }
  }
  code.line(R"(asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");)");
}

void multiply_by_warps(Code& code, const Product& product, const Tiling& tiling,
                       const Multiplication& work) {
  code.define(R"(INLINE uint4 load_left(uint address) {
  uint4 a;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(a.x), "=r"(a.y), "=r"(a.z), "=r"(a.w) : "r"(address));
  return a;
}
INLINE uint2 load_right(uint address) {
  uint2 b;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
               : "=r"(b.x), "=r"(b.y) : "r"(address));
  return b;
}
INLINE uint2 load_across(uint address) {
  uint2 b;
  asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
               : "=r"(b.x), "=r"(b.y) : "r"(address));
  return b;
}
INLINE void multiply(float* sums, uint4 a, uint2 b) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
})");
  const Index thread = code.thread();
  const Index pixel = code.let((thread / 32 % 4 * 2 + thread / 8 % 2) * tiling.octet_pitch +
                               thread % 8 * tiling.left.width);
  const std::vector<int64_t> offsets = step_offsets(product, tiling);
  for (int64_t step = 0; step < tiling.steps; step += 2) {
    const Index offset = thread / 16 % 2 * (offsets[step + 1] - offsets[step]) + offsets[step];
    for (int64_t j = 0; j < tiling.choice.columns / 8; ++j) {
      const Index right =
          work.right + (product.right_across
                            ? tiling.right.at(thread % 16 + 8 * step, Index(j))
                            : tiling.right.at(thread % 8 + 8 * j, thread / 8 % 2 + step));
      for (size_t block = 0; block < work.blocks.size(); ++block) {
        const Index left = work.blocks[block] + pixel + offset;
        code.line("multiply({} + {}, {}, {});", work.sums[block], 4 * j,
                  code.let("uint4", fmt::format("load_left(SHARED_ADDRESS({}))",
                                                tiling.left.permuted(left))),
                  code.let("uint2", fmt::format("load_{}(SHARED_ADDRESS({}))",
                                                product.right_across ? "across" : "right",
                                                tiling.right.permuted(right))));
      }
    }
  }
}

void multiply_by_scalars(Code& code, const Product& product, const Tiling& tiling,
                         const Multiplication& work) {
  std::string body;
  for (const char word : std::string_view("xyzw")) {
    for (const char* read :
         product.halves ? std::vector{"low_half", "high_half"} : std::vector{"as_float"}) {
      body += fmt::format("  sum += {0}(a.{1}) * {0}(b.{1});\n", read, word);
    }
  }
  code.define(fmt::format(
      "INLINE float multiply(float sum, uint4 a, uint4 b) {{\n{}  return sum;\n}}", body));
  const bool has_taps = product.window[0].size * product.window[1].size > 1;
  if (has_taps) {
    code.define(fmt::format("CONSTANT int step_offsets[] = {{{}}};",
                            fmt::join(step_offsets(product, tiling), ", ")));
  }
  const Index thread = code.thread();
  const Index pixel =
      code.let(thread / 32 % 4 * 2 * tiling.octet_pitch + thread / 4 % 8 * tiling.left.width);
  const auto granule = [&](const Sheet& sheet, const Index& index) {
    return code.let("uint4", fmt::format("shared[{}]", sheet.permuted(index)));
  };
  code.repeat(
      std::ssize(steps_of(product, tiling)), 1,
      [&](const Index& step) {
        const Index offset =
            has_taps ? Index(fmt::format("step_offsets[{}]", step.text()), 0, tiling.left_size)
                     : tiling.left.at(Index(0), step);
        for (int64_t i = 0; i < tiling.choice.columns / 2; ++i) {
          const std::string right =
              granule(tiling.right,
                      work.right + tiling.right.at(thread % 4 * 2 + (i / 4 * 8 + i % 2), step));
          for (size_t block = 0; block < work.blocks.size(); ++block) {
            code.line("{0}[{1}] = multiply({0}[{1}], {2}, {3});", work.sums[block], i,
                      granule(tiling.left,
                              work.blocks[block] + pixel + offset + i / 2 % 2 * tiling.octet_pitch),
                      right);
          }
        }
      },
      2);
}

}  // namespace

void multiply(Code& code, const Product& product, const Tiling& tiling,
              const Multiplication& work) {
  const Unit unit = unit_for(code.target(), product);
  if (unit == Unit::warpgroup) multiply_by_warpgroups(code, product, tiling, work);
  if (unit == Unit::warp) multiply_by_warps(code, product, tiling, work);
  if (unit == Unit::scalar) multiply_by_scalars(code, product, tiling, work);
}

void await_multiplication(Code& code, const Product& product, const Multiplication& work,
                          int64_t lag) {
  if (unit_for(code.target(), product) != Unit::warpgroup) return;
  code.line(R"(asm volatile("wgmma.wait_group.sync.aligned {};" ::: "memory");)", lag);
  for (const std::string& sums : work.sums) code.line("settle({});", sums);
}

// Each is the longer of the arithmetic and of reading shared memory at 128 bytes a clock.
double multiplication_clocks(const Target& target, const Product& product, const Tiling& tiling) {
  const auto columns = static_cast<double>(tiling.choice.columns);
  const auto blocks = static_cast<double>(tiling.choice.blocks);
  const Unit unit = unit_for(target, product);
  if (unit == Unit::warpgroup) return std::max(columns / 2, 16 + columns / 4);
  if (unit == Unit::warp) return std::max(columns, 16 + columns / blocks) * 1.3;
  const double loads = 32 + 4 * columns / blocks;
  const double depth = 2.0 * static_cast<double>(product.granule());
  return 64 * columns * depth / target.lanes * 1.2 + loads * (product.halves ? 4 : 1);
}

}  // namespace pippin::gpu

#pragma once

#include "kernels/float8.hpp"

// The vendors' matrix and copy instructions, one function each. matrix_emulation.hpp has the same functions
// for the simulator, and spells out which lane holds which element.
namespace dgk {

#if DG_MATRIX_MMA

// Copies to shared memory in the background, or fills with zeros. `Reused` keeps the source in the L1 cache.
template <int Bytes, bool Reused>
DG_DEVICE void start_copy(void* to, const void* from, bool valid) {
  const int bytes = valid ? Bytes : 0;
  if constexpr (Bytes == 16 && !Reused) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(bytes));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(to)), "l"(from),
                 "n"(Bytes), "r"(bytes));
  }
}

DG_DEVICE void end_copy_group() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int Pending>
DG_DEVICE void await_copy_groups() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

DG_DEVICE void load_matrices(u32 (&words)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

DG_DEVICE void load_transposed_matrices(u32 (&words)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

#define DG_DEFINE_PACK(T)                                                      \
  DG_DEVICE u32 pack_halves(T, f32 low, f32 high) {                            \
    u32 word;                                                                  \
    asm("cvt.rn." #T "x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low)); \
    return word;                                                               \
  }
DG_DEFINE_PACK(f16)
DG_DEFINE_PACK(bf16)

DG_DEVICE u32 round_to_tf32(u32 bits) {
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(bit_cast<f32>(bits)));
  return bits;
}

#define DG_DEFINE_MMA(T, SUM, R, FORM)                                                              \
  DG_DEVICE void mma(T, SUM* upper, SUM* lower, const u32* a, const u32* b) {                       \
    asm("mma.sync.aligned." FORM " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : R(upper[0]), R(upper[1]), R(lower[0]), R(lower[1])                                        \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));                        \
  }
DG_DEFINE_MMA(f16, f32, "+f", "m16n8k16.row.col.f32.f16.f16.f32")
DG_DEFINE_MMA(bf16, f32, "+f", "m16n8k16.row.col.f32.bf16.bf16.f32")
DG_DEFINE_MMA(f32, f32, "+f", "m16n8k8.row.col.f32.tf32.tf32.f32")
DG_DEFINE_MMA(i8, i32, "+r", "m16n8k32.row.col.s32.s8.s8.s32")

#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1204
DG_DEFINE_MMA(f8, f32, "+f", "m16n8k32.row.col.f32.e4m3.e4m3.f32")
#else
// These compilers lack the instruction. The order along the sums is free, so each half of the words takes a
// turn.
DG_DEVICE void mma(f8, f32* upper, f32* lower, const u32* a, const u32* b) {
  DG_UNROLL
  for (int shift = 0; shift < 32; shift += 16) {
    const auto pair = [=](u32 word) {
      return pack_halves(f16(), to_f32(f8{u8(word >> shift)}), to_f32(f8{u8(word >> shift >> 8)}));
    };
    const u32 rows[] = {pair(a[0]), pair(a[1]), pair(a[2]), pair(a[3])}, columns[] = {pair(b[0]), pair(b[1])};
    mma(f16(), upper, lower, rows, columns);
  }
}
#endif

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)

// Lets wgmma see what this thread wrote to shared memory.
DG_DEVICE void publish_to_wgmma() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
DG_DEVICE void begin_wgmma_group() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DG_DEVICE void end_wgmma_group() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
DG_DEVICE void await_wgmma_groups() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Keeps the compiler from moving a use of the register across the instructions above.
DG_DEVICE void pin(f32& sum) { asm volatile("" : "+f"(sum)::"memory"); }
DG_DEVICE void pin(i32& sum) { asm volatile("" : "+r"(sum)::"memory"); }
DG_DEVICE void pin(u32& word) { asm volatile("" : "+r"(word)::"memory"); }

// Inline assembly has no arrays, so each of up to 128 sums is named.
// clang-format off
#define DG_SUMS_8(R, c) R(sums[0][c]), R(sums[0][c + 1]), R(sums[1][c]), R(sums[1][c + 1])
#define DG_SUMS_32(R, c) DG_SUMS_8(R, c), DG_SUMS_8(R, c + 2), DG_SUMS_8(R, c + 4), DG_SUMS_8(R, c + 6)
#define DG_SUMS_64(R, c) DG_SUMS_32(R, c), DG_SUMS_32(R, c + 8)
#define DG_SUMS_96(R, c) DG_SUMS_64(R, c), DG_SUMS_32(R, c + 16)
#define DG_SUMS_128(R, c) DG_SUMS_64(R, c), DG_SUMS_64(R, c + 16)
#define DG_SUMS_192(R, c) DG_SUMS_128(R, c), DG_SUMS_64(R, c + 32)
#define DG_SUMS_256(R, c) DG_SUMS_128(R, c), DG_SUMS_128(R, c + 32)
#define DG_TEN(n) ",%" #n "0,%" #n "1,%" #n "2,%" #n "3,%" #n "4,%" #n "5,%" #n "6,%" #n "7,%" #n "8,%" #n "9"
#define DG_NAMES_32 "%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17"
#define DG_NAMES_64 DG_NAMES_32 ",%18,%19" DG_TEN(2) ",%30,%31,%32,%33"
#define DG_NAMES_96 DG_NAMES_64 ",%34,%35,%36,%37,%38,%39" DG_TEN(4)
#define DG_NAMES_128 DG_NAMES_96 DG_TEN(5) ",%60,%61,%62,%63,%64,%65"
#define DG_NAMES_192 DG_NAMES_128 ",%66,%67,%68,%69" DG_TEN(7) DG_TEN(8) ",%90,%91,%92,%93,%94,%95,%96,%97"
#define DG_NAMES_256 DG_NAMES_192 ",%98,%99" DG_TEN(10) DG_TEN(11) DG_TEN(12)
#define DG_DEFINE_WGMMA(N, T, SUM, R, FORM, OPTIONS)                                                    \
  DG_DEVICE void wgmma(T, SUM (&sums)[2][N / 4], u64 a, u64 b) {                                        \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #N FORM " {" DG_NAMES_##N "}, %0, %1, 1" OPTIONS   \
                 ";" : "+l"(a), "+l"(b), DG_SUMS_##N(R, 0));                                            \
  }
// The first operand is in registers, and the second has a row for each step along the sums.
#define DG_DEFINE_WGMMA_BY_ROWS(T, N, A0, A1, A2, A3)                                                   \
  DG_DEVICE void wgmma_by_rows(T, f32 (&sums)[2][N / 4], const u32* a, u64 b) {                         \
    u64 unused = 0;                                                                                     \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #N "k16.f32." #T "." #T " {" DG_NAMES_##N          \
                 "}, {%" #A0 ",%" #A1 ",%" #A2 ",%" #A3 "}, %1, 1, 1, 1, 1;"                            \
                 : "+l"(unused), "+l"(b), DG_SUMS_##N("+f", 0)                                  \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]));                                         \
  }
#define DG_DEFINE_WGMMAS(...)                                                                           \
  DG_DEFINE_WGMMA(32, __VA_ARGS__) DG_DEFINE_WGMMA(64, __VA_ARGS__) DG_DEFINE_WGMMA(96, __VA_ARGS__)    \
  DG_DEFINE_WGMMA(128, __VA_ARGS__) DG_DEFINE_WGMMA(192, __VA_ARGS__) DG_DEFINE_WGMMA(256, __VA_ARGS__)
#define DG_DEFINE_HALF_WGMMAS(T)                                                                        \
  DG_DEFINE_WGMMAS(T, f32, "+f", "k16.f32." #T "." #T, ", 1, 1, 0, 0")                                  \
  DG_DEFINE_WGMMA_BY_ROWS(T, 32, 18, 19, 20, 21) DG_DEFINE_WGMMA_BY_ROWS(T, 64, 34, 35, 36, 37)
DG_DEFINE_HALF_WGMMAS(f16)
DG_DEFINE_HALF_WGMMAS(bf16)
DG_DEFINE_WGMMAS(i8, i32, "+r", "k32.s32.s8.s8", "")
DG_DEFINE_WGMMAS(f8, f32, "+f", "k32.f32.e4m3.e4m3", ", 1, 1")
// clang-format on

#endif
#elif DG_MATRIX_MFMA || DG_MATRIX_WMMA

template <class T, int N>
using Registers __attribute__((ext_vector_type(N))) = T;

// Adds what `instruction` makes of the operands, which it takes as N elements of type T.
template <int Sums, class T, int N, class Sum, class Fragment, class Instruction>
DG_DEVICE void accumulate(Sum* sums, const Fragment& a, const Fragment& b, const Instruction& instruction) {
  Registers<Sum, Sums> registers;
  DG_UNROLL
  for (int i = 0; i < Sums; ++i) registers[i] = sums[i];
  registers = instruction(bit_cast<Registers<T, N> >(a), bit_cast<Registers<T, N> >(b), registers);
  DG_UNROLL
  for (int i = 0; i < Sums; ++i) sums[i] = registers[i];
}

#if DG_MATRIX_MFMA

DG_DEVICE void mfma(f32* sums, const Vec<f16, 4>& a, const Vec<f16, 4>& b) {
  accumulate<4, _Float16, 4>(sums, a, b, [](auto x, auto y, auto z) {
    return __builtin_amdgcn_mfma_f32_16x16x16f16(x, y, z, 0, 0, 0);
  });
}

#if !defined(__gfx908__)
DG_DEVICE void mfma(f32* sums, const Vec<bf16, 4>& a, const Vec<bf16, 4>& b) {
  accumulate<4, i16, 4>(sums, a, b, [](auto x, auto y, auto z) {
    return __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(x, y, z, 0, 0, 0);
  });
}
#endif

DG_DEVICE void mfma(f32* sums, const Vec<f32, 1>& a, const Vec<f32, 1>& b) {
  accumulate<4, f32, 1>(sums, a, b, [](auto x, auto y, auto z) {
    return __builtin_amdgcn_mfma_f32_16x16x4f32(x[0], y[0], z, 0, 0, 0);
  });
}

DG_DEVICE void mfma(i32* sums, const Vec<i8, DG_MATRIX_BYTES>& a, const Vec<i8, DG_MATRIX_BYTES>& b) {
#if DG_MATRIX_BYTES == 4
  accumulate<4, i32, 1>(sums, a, b, [](auto x, auto y, auto z) {
    return __builtin_amdgcn_mfma_i32_16x16x16i8(x[0], y[0], z, 0, 0, 0);
  });
#elif DG_MATRIX_BYTES == 8
  accumulate<4, i64, 1>(sums, a, b, [](auto x, auto y, auto z) {
    return __builtin_amdgcn_mfma_i32_16x16x32_i8(x[0], y[0], z, 0, 0, 0);
  });
#else
  accumulate<4, i32, 4>(sums, a, b, [](auto x, auto y, auto z) {
    return __builtin_amdgcn_mfma_i32_16x16x64_i8(x, y, z, 0, 0, 0);
  });
#endif
}

#if DG_FLOAT8
DG_DEVICE void mfma(f32* sums, const Vec<f8, 8>& a, const Vec<f8, 8>& b) {
  accumulate<4, i64, 1>(sums, a, b, [](auto x, auto y, auto z) {
    return __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8(x[0], y[0], z, 0, 0, 0);
  });
}
#endif

#if DG_MATRIX_HALVES == 8
DG_DEVICE void mfma(f32* sums, const Vec<f16, 8>& a, const Vec<f16, 8>& b) {
  accumulate<4, _Float16, 8>(sums, a, b, [](auto x, auto y, auto z) {
    return __builtin_amdgcn_mfma_f32_16x16x32_f16(x, y, z, 0, 0, 0);
  });
}

DG_DEVICE void mfma(f32* sums, const Vec<bf16, 8>& a, const Vec<bf16, 8>& b) {
  accumulate<4, __bf16, 8>(sums, a, b, [](auto x, auto y, auto z) {
    return __builtin_amdgcn_mfma_f32_16x16x32_bf16(x, y, z, 0, 0, 0);
  });
}
#endif

#elif DG_MATRIX_HALVES == 8

DG_DEVICE void wmma(f32* sums, const Vec<f16, 8>& a, const Vec<f16, 8>& b) {
  accumulate<8, _Float16, 8>(sums, a, b, [](auto x, auto y, auto z) {
    return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(x, y, z);
  });
}

DG_DEVICE void wmma(f32* sums, const Vec<bf16, 8>& a, const Vec<bf16, 8>& b) {
  accumulate<8, i16, 8>(sums, a, b, [](auto x, auto y, auto z) {
    return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(x, y, z);
  });
}

DG_DEVICE void wmma(i32* sums, const Vec<i8, 8>& a, const Vec<i8, 8>& b) {
  accumulate<8, i32, 2>(sums, a, b, [](auto x, auto y, auto z) {
    return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(true, x, true, y, z, false);
  });
}

DG_DEVICE void wmma(f32* sums, const Vec<f8, 8>& a, const Vec<f8, 8>& b) {
  accumulate<8, i32, 2>(sums, a, b, [](auto x, auto y, auto z) {
    return __builtin_amdgcn_wmma_f32_16x16x16_fp8_fp8_w32_gfx12(x, y, z);
  });
}

#else

DG_DEVICE void wmma(i32* sums, const Vec<i8, 16>& a, const Vec<i8, 16>& b) {
  accumulate<8, i32, 4>(sums, a, b, [](auto x, auto y, auto z) {
    return __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(true, x, true, y, z, false);
  });
}

DG_DEVICE void wmma(f32* sums, const Vec<f16, 16>& a, const Vec<f16, 16>& b) {
  accumulate<8, _Float16, 16>(
      sums, a, b, [](auto x, auto y, auto z) { return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(x, y, z); });
}

DG_DEVICE void wmma(f32* sums, const Vec<bf16, 16>& a, const Vec<bf16, 16>& b) {
  accumulate<8, i16, 16>(sums, a, b, [](auto x, auto y, auto z) {
    return __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(x, y, z);
  });
}

#endif
#endif

}  // namespace dgk

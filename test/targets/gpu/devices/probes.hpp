#pragma once

#include "targets/gpu/devices/bench.hpp"

// Kernels that between them use all of kernels/platform.hpp. Tests run them, and compile them for absent
// GPUs.
namespace dg::gpu {

// 128 threads; each writes 8 words.
inline KernelSource wave_probe() {
  return probe_source(R"(
    struct Odd { u8 bytes[7]; };
    struct Wide { u64 words[5]; };
    DG_KERNEL(probe, 128, 2) {
      DG_SHARED u32 neighbours[128];
      const u32 id = thread_id();
      const Span<u64> out = Span<u64>{(u64*)words[0], i64(words[1])}.sub(id * 8, 8);
      out[0] = ballot(id % 3 == 0);
      out[1] = shuffle(Odd{{0, 0, 0, 0, 0, 0, u8(id)}}, 5).bytes[6];
      out[2] = shuffle_xor(Wide{{0, 0, 0, 0, id}}, 17).words[4];
      out[3] = shuffle_up(u128(id) << 64, 2) >> 64;
      neighbours[id] = id;
      sync_wave();
      out[4] = neighbours[id ^ 1];
      out[5] = sync_block_or(id == 77) + 2 * sync_block_or(false);
      out[6] = lane_id();
      out[7] = shuffle(id % 2 == 0, 4);
    })");
}

// Any grid of 64 threads, on 8 words that start as 0.
inline KernelSource atomics_probe() {
  return probe_source(R"(
    DG_KERNEL(probe, 64, 2) {
      i64* out = (i64*)words[0];
      DG_SHARED u32 arrived;
      const i32 block = (block_id(2) * block_count(1) + block_id(1)) * block_count() + block_id();
      if (thread_id() == 0) arrived = 0;
      sync_block();
      atomic_add(out, -i64(atomic_add(&arrived, 1)));
      atomic_min(out + 1, -block);
      atomic_max((u64*)out + 2, u64(block) << 40);
      atomic_or(out + 3, 1LL << block);
      atomic_min((i32*)(out + 4) + 1, -block);
      atomic_max((u32*)(out + 5), block);
      fence();
      sync_block();
      if (thread_id() == 0 && atomic_add(out + 6, 1) + 1 == block_count() * block_count(1) * block_count(2)) {
        out[7] = load_fresh(out);
      }
    })",
                      "exchange");
}

// One thread; replaces each of 4 words with counts of its bits, a byte each.
inline KernelSource bits_probe() {
  return probe_source(R"(
    DG_FLAT_KERNEL(probe, 1, 2) {
      const Span<u64> all{(u64*)words[0], i64(words[1])};
      Vec<u64, 4> vector = all.load<4>(0);
      DG_UNROLL
      for (u64& word : vector.v) {
        const Vec<u8, 8> counts{{u8(pop_count(word)), u8(leading_zeros(word)), u8(trailing_zeros(word)),
                                 u8(pop_count(u32(word))), u8(leading_zeros(u32(word))), u8(trailing_zeros(u32(word)))}};
        word = bit_cast<u64>(counts);
      }
      all.store<4>(0, vector);
    })");
}

// 256 threads; replaces each pair of floats with the first rounded to f16 and the second to bf16.
inline KernelSource rounding_probe() {
  return probe_source(R"(
    DG_FLAT_KERNEL(probe, 256, 2) {
      const Span<f32> values{(f32*)words[0], i64(words[1])};
      DG_NO_UNROLL
      for (i64 i = 2 * thread_id(); i < values.size; i += 512) {
        values[i] = to_f32(to_f16(values[i]));
        values[i + 1] = to_f32(to_bf16(values[i + 1]));
      }
    })");
}

// One thread, on 26 values of that type.
inline KernelSource math_probe(const std::string& type) {
  return probe_source("using T = " + type + R"(;
    DG_FLAT_KERNEL(probe, 1, 2) {
      T* out = (T*)words[0];
      const T x = out[0], y = out[1], a = out[2], b = out[3];
      namespace m = math;
      const T results[] = {m::exp(x), m::log(x), m::log1p(x), m::sqrt(x), m::sin(x), m::cos(x), m::tan(x),
                           m::asin(x), m::acos(x), m::atan(x), m::sinh(x), m::cosh(x), m::tanh(x), m::asinh(x),
                           m::acosh(y), m::atanh(x), m::erf(x), m::floor(y), m::ceil(y), m::rint(y), m::fabs(-y),
                           m::fmod(y, x), m::pow(y, x), x / y, m::fma(a, b, T(-1)), a * out[4] - 1};
      DG_UNROLL
      for (int i = 0; i < 26; ++i) out[i] = results[i];
    })");
}

// 256 threads, with 16 KiB of dynamic shared memory.
inline KernelSource block_probe() {
  return probe_source(R"(
    DG_KERNEL(probe, 256, 2) {
      const Span<f32> values{(f32*)words[0], i64(words[1])};
      const auto add = [](f32 a, f32 b) { return a + b; };
      f32 total;
      const f32 before = block_exclusive_scan<256>(values[thread_id()], 0.0f, add, total);
      u128* keys = (u128*)dynamic_shared();
      for (int i = thread_id(); i < 1024; i += 256) keys[i] = u128(bit_cast<u32>(before)) << 64 | i;
      block_sort_descending<256, 1024>(keys);
      if (total < 0) trap("the total is negative");
      values[thread_id()] = block_reduce<256>(f32(u32(keys[thread_id()])), add);
    })",
                      "block");
}

}  // namespace dg::gpu

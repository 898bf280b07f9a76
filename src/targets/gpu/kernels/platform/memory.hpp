#pragma once

namespace dgk {
namespace platform {

// The largest power of two, up to `most`, that divides `bytes`.
constexpr u64 alignment_of(u64 bytes, u64 most) { return (bytes | most) & ~((bytes | most) - 1); }

template <u64 Bytes>
DG_DEVICE auto unsigned_of() {
  if constexpr (Bytes == 1) {
    return u8();
  } else if constexpr (Bytes == 2) {
    return u16();
  } else if constexpr (Bytes == 4) {
    return u32();
  } else {
    return u64();
  }
}

template <u64 Bytes>
DG_DEVICE auto signed_of() {
  if constexpr (Bytes == 4) {
    return i32();
  } else {
    return i64();
  }
}

// The bytes of a T as wide integers. Compilers keep an access to these whole, but may split one to narrow
// elements.
template <class T>
struct alignas(T) Raw {
  using Piece = decltype(unsigned_of<alignment_of(alignof(T), sizeof(T) == 8 ? 8 : 4)>());
  Piece pieces[sizeof(T) / sizeof(Piece)];
};

// NVRTC stores the elements of a vector one by one, and often fails to join them again.
template <class T>
DG_DEVICE void store_whole(Raw<T>* address, Raw<T> raw) {
#if DG_CUDA
  const auto& words = raw.pieces;
  if constexpr (sizeof(T) == 16 && alignof(T) == 16) {
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(words[0]), "r"(words[1]),
                 "r"(words[2]), "r"(words[3])
                 : "memory");
    return;
  } else if constexpr (sizeof(T) == 8 && alignof(T) == 8) {
    asm volatile("st.global.b64 [%0], %1;" ::"l"(address), "l"(words[0]) : "memory");
    return;
  }
#endif
  *address = raw;
}

}  // namespace platform

// Ends the run with a DeviceError.
DG_DEVICE void trap(const char* why) { platform::fail(why, false, 0, 0, 0); }

// A pointer for an address of global memory. Unless told so, AMD's compiler uses flat accesses, and then
// every wait for shared memory waits for these too.
template <class T>
DG_DEVICE T* global_pointer(u64 address) {
#if DG_HIP
  return (T*)reinterpret_cast<__attribute__((address_space(1))) T*>(address);
#else
  return reinterpret_cast<T*>(address);
#endif
}

// The compiler forgets that of a pointer which may be null.
template <class T>
DG_DEVICE void mark_global([[maybe_unused]] T*& pointer) {
#if DG_HIP
  pointer = global_pointer<T>(reinterpret_cast<u64>(pointer));
#endif
}

template <class T, int N>
struct alignas(platform::alignment_of(sizeof(T) * N, 16)) Vec {
  T v[N];
};

// Elements in device memory. A checked build traps on any access outside them; in others it is a pointer.
template <class T>
struct Span {
  template <int N>
  using Vector = Vec<platform::Plain<T>, N>;

  T* data;
  i64 size;

  template <class Index>
  DG_DEVICE T& operator[](Index index) const {
    if (DG_CHECKED && u64(index) >= u64(size)) platform::fail("out of bounds", true, index, 1, size);
    return data[index];
  }

  template <class Index>
  DG_DEVICE T* at(Index offset, i64 count) const {
    if (DG_CHECKED && (u64(offset) > u64(size) || u64(count) > u64(size) - u64(offset))) {
      platform::fail("out of bounds", true, offset, count, size);
    }
    return data + offset;
  }

  template <class Index>
  DG_DEVICE Span sub(Index offset, i64 count) const {
    return {at(offset, count), count};
  }

  template <int N, class Index>
  DG_DEVICE Vector<N> load(Index offset) const {
    const auto raw = *reinterpret_cast<const platform::Raw<Vector<N>>*>(aligned_at<N>(offset));
    return bit_cast<Vector<N>>(raw);
  }

  // For what is read once: the caches give it up first, and keep the later kernels' code and data.
  template <int N, class Index>
  DG_DEVICE Vector<N> load_once(Index offset) const {
#if DG_CUDA
    if constexpr (sizeof(Vector<N>) == 16) {
      Vec<u32, 4> raw;
      asm volatile("ld.global.cs.v4.b32 {%0, %1, %2, %3}, [%4];"
                   : "=r"(raw.v[0]), "=r"(raw.v[1]), "=r"(raw.v[2]), "=r"(raw.v[3])
                   : "l"(aligned_at<N>(offset)));
      return bit_cast<Vector<N>>(raw);
    }
#endif
    return load<N>(offset);
  }

  // Not for shared memory.
  template <int N, class Index>
  DG_DEVICE void store(Index offset, const Vector<N>& vector) const {
    using Raw = platform::Raw<Vector<N>>;
    platform::store_whole(reinterpret_cast<Raw*>(aligned_at<N>(offset)), bit_cast<Raw>(vector));
  }

 private:
  template <int N, class Index>
  DG_DEVICE T* aligned_at(Index offset) const {
    T* const first = at(offset, N);
    if (DG_CHECKED && reinterpret_cast<u64>(first) % alignof(Vector<N>) != 0) {
      platform::fail("misaligned", true, offset, N, size);
    }
    return first;
  }
};

}  // namespace dgk

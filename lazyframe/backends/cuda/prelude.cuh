// What generated kernels use. NVRTC has no standard headers.

typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

#define DEVICE static __device__ __forceinline__
#define THREADS 256

// Neighbouring elements, which one instruction loads or stores.
template <class T, int N> struct alignas(sizeof(T) * N) Pack { T at[N]; };

template <class T, class S> DEVICE T bitcast(S x) {
  union { S source; T target; } both;
  both.source = x;
  return both.target;
}

// An address from the table, of which the compiler then knows that it is in global memory.
template <class T> DEVICE T* global(i64 address) { return (T*)__cvta_global_to_generic(address); }

#ifdef __CUDA_ARCH__
DEVICE f32 from_float16(u16 bits) {
  f32 x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

DEVICE u16 to_float16(f32 x) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}
#endif

// Combine the values of the threads whose numbers differ only in the bits from LOW up to HIGH.
// The first of them gets the total, always in the same order. All threads must call this.
template <int LOW, int HIGH, class T, class F> DEVICE T total(T x, F combine, char* shared) {
#pragma unroll
  for (int bit = LOW; bit < HIGH && bit < 32; bit *= 2)
    x = combine(x, (T)__shfl_xor_sync(~0u, +x, bit));
  if (HIGH > 32) {
    const int step = LOW > 32 ? LOW : 32;
    T* posted = (T*)shared;
    __syncthreads();
    posted[threadIdx.x] = x;
    __syncthreads();
    if (threadIdx.x % HIGH < LOW) {
#pragma unroll
      for (int other = step; other < HIGH; other += step) x = combine(x, posted[threadIdx.x + other]);
    }
  }
  return x;
}

// Add the values of TEAM neighbouring threads to `carry` one by one, and return what it was before
// this thread's. In that order, running sums of positive terms never decrease.
template <int TEAM, class T, class F> DEVICE T prefix(T x, F combine, T& carry) {
  T before = carry;
#pragma unroll
  for (int member = 0; member < TEAM; member++) {
    if (member == threadIdx.x % TEAM) before = carry;
    carry = combine(carry, (T)__shfl_sync(~0u, +x, member, TEAM));
  }
  return before;
}

DEVICE void atomic_sum(u32* at, u32 x) { atomicAdd(at, x); }
DEVICE void atomic_sum(u64* at, u64 x) { atomicAdd(at, x); }
DEVICE void atomic_sum(i32* at, i32 x) { atomicAdd((u32*)at, (u32)x); }
DEVICE void atomic_sum(i64* at, i64 x) { atomicAdd((u64*)at, (u64)x); }

// A stale read is never too large, and spares most of the updates of a popular place.
template <class T> DEVICE void atomic_max(T* at, T x) {
  if (*(volatile T*)at < x) atomicMax(at, x);
}

// Any other operation whose order does not matter. U is the unsigned integer of T's width.
template <class U, class T, class F> DEVICE void atomic(T* at, T x, F combine) {
  U seen = *(volatile U*)at;
  while (true) {
    U old = seen, next = bitcast<U>(combine(bitcast<T>(old), x));
    if (next == old || (seen = atomicCAS((U*)at, old, next)) == old) return;
  }
}

DEVICE void copy_bytes(char* target, const char* source, u32 count) {
  for (u32 at = threadIdx.x; at < count; at += THREADS) target[at] = source[at];
}

// What CUDA C has built in, for a C++ compiler. Each thread is a fiber of fibers.cpp.

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(threads)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static __attribute__((section("shared_memory")))

struct Position { unsigned x; };

extern "C" {
extern Position threadIdx, blockIdx, blockDim;
int __syncthreads_or(int holds);
unsigned long long exchange(unsigned long long value, unsigned thread);

#define BOTH(name, ...) \
  float name##f(__VA_ARGS__(float)); \
  double name(__VA_ARGS__(double));
#define ONE(T) T
#define TWO(T) T, T
#define THREE(T) T, T, T
BOTH(fabs, ONE) BOTH(sqrt, ONE) BOTH(floor, ONE) BOTH(ceil, ONE) BOTH(trunc, ONE) BOTH(rint, ONE)
BOTH(sin, ONE) BOTH(cos, ONE) BOTH(tan, ONE) BOTH(fmod, TWO) BOTH(copysign, TWO) BOTH(fma, THREE)

// No block may count on what another has left in shared memory.
__shared__ char some_shared_memory[1] __attribute__((used));
extern char __start_shared_memory[] __attribute__((visibility("hidden")));
extern char __stop_shared_memory[] __attribute__((visibility("hidden")));
void spoil_shared_memory() {
  __builtin_memset(__start_shared_memory, 0xFB, __stop_shared_memory - __start_shared_memory);
}
}

static void __syncthreads() { __syncthreads_or(0); }
static void* __cvta_global_to_generic(unsigned long address) { return (void*)address; }

template <class T> T shuffled(T x, unsigned thread) {
  unsigned long long bits = 0;
  __builtin_memcpy(&bits, &x, sizeof x);
  bits = exchange(bits, thread);
  __builtin_memcpy(&x, &bits, sizeof x);
  return x;
}
template <class T> T __shfl_xor_sync(unsigned, T x, int bits) {
  return shuffled(x, threadIdx.x ^ (bits & 31));
}
template <class T> T __shfl_sync(unsigned, T x, int lane, int width) {
  return shuffled(x, threadIdx.x / width * width + lane % width);
}

template <class T> T atomicAdd(T* at, T x) { T old = *at; *at += x; return old; }
template <class T> T atomicMax(T* at, T x) { T old = *at; *at = old < x ? x : old; return old; }
template <class T> T atomicCAS(T* at, T seen, T x) { T old = *at; *at = old == seen ? x : old; return old; }

static float from_float16(unsigned short bits) { return __builtin_bit_cast(_Float16, bits); }
static unsigned short to_float16(float x) { return __builtin_bit_cast(unsigned short, (_Float16)x); }

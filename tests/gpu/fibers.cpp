// Runs a kernel's blocks one after another, with a fiber for each thread.
//
// A warp runs as far as it can before the next one starts, and every other launch goes backwards,
// so that a missing barrier or a dependence between blocks changes the result.

#include <setjmp.h>
#include <ucontext.h>

enum State { AT_SHUFFLE, AT_BARRIER, DONE };
enum Fault { NONE, DIVERGED, MISALIGNED, OVERFLOWED };
const int THREADS = 256, STACK_BYTES = 1 << 20;

struct Position { unsigned x; };
struct Arguments { long long whole[12]; double real[8]; };

static jmp_buf scheduler, fibers[THREADS];
static State states[THREADS];
static unsigned long long posted[2][THREADS];
static unsigned shuffles[THREADS];
static int fault, votes, verdict;
static void (*kernel)(...);
static Arguments given;

extern "C" {
Position threadIdx, blockIdx, blockDim = {THREADS};

static void yield(State state) {
  states[threadIdx.x] = state;
  if (!_setjmp(fibers[threadIdx.x])) _longjmp(scheduler, 1);
}

static void thread() {
  while (true) {
    yield(DONE);
    // Integers and floats are passed apart, so one call suits any order of parameters.
    long long* w = given.whole;
    double* r = given.real;
    kernel(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11],
           r[0], r[1], r[2], r[3], r[4], r[5], r[6], r[7]);
  }
}

static void resume(unsigned number) {
  static char stacks[THREADS][STACK_BYTES];
  static bool is_started[THREADS];
  threadIdx.x = number;
  if (!is_started[number] && !_setjmp(scheduler)) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = {stacks[number], 0, STACK_BYTES};
    makecontext(&context, thread, 0);
    is_started[number] = true;
    setcontext(&context);
  }
  if (!_setjmp(scheduler)) _longjmp(fibers[number], 1);
}

int __syncthreads_or(int holds) {
  votes |= holds;
  yield(AT_BARRIER);
  return verdict;
}

unsigned long long exchange(unsigned long long value, unsigned other) {
  unsigned long long* round = posted[shuffles[threadIdx.x]++ % 2];
  round[threadIdx.x] = value;
  yield(AT_SHUFFLE);
  return round[other];
}

void __ubsan_handle_type_mismatch_v1() { fault = MISALIGNED; }
void __ubsan_handle_add_overflow() { fault = OVERFLOWED; }
void __ubsan_handle_sub_overflow() { fault = OVERFLOWED; }
void __ubsan_handle_mul_overflow() { fault = OVERFLOWED; }
void __ubsan_handle_negate_overflow() { fault = OVERFLOWED; }
void __ubsan_handle_divrem_overflow() { fault = OVERFLOWED; }

static bool agree(unsigned first, unsigned count) {
  for (unsigned i = first; i < first + count; i++)
    if (states[i] != states[first]) return false;
  return true;
}

int launch(void (*function)(...), void (*spoil)(), unsigned blocks, Arguments* arguments) {
  static bool is_backwards;
  is_backwards = !is_backwards;
  kernel = function, given = *arguments, fault = NONE;
  for (unsigned block = 0; block < blocks; block++) {
    blockIdx.x = is_backwards ? blocks - 1 - block : block;
    spoil();
    do {
      for (unsigned step = 0; step < THREADS; step += 32) {
        unsigned warp = is_backwards ? THREADS - 32 - step : step;
        do {
          for (unsigned lane = 0; lane < 32; lane++) resume(warp + (is_backwards ? 31 - lane : lane));
          if (!agree(warp, 32)) return DIVERGED;
        } while (states[warp] == AT_SHUFFLE);
      }
      if (!agree(0, THREADS)) return DIVERGED;
      verdict = votes, votes = 0;
    } while (states[0] == AT_BARRIER);
  }
  return fault;
}
}

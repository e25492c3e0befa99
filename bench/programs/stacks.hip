// A library for bench/stacks.py. It makes calls from below a number of frames, along a number of different paths.
#include <hip/hip_runtime.h>
#include <time.h>

enum { LAUNCHES_BEFORE_A_WAIT = 16 }; // After 32, HIP waits for the GPU to free a signal.

__global__ void empty() {}

static hipStream_t stream;
static bool launches;

static double thread_time() {
    timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

// Each bit of the path chooses between two places for the next call.
__attribute__((noinline, disable_tail_calls)) static void descend(int depth, unsigned path) {
    if (depth && path % 2) [[clang::nomerge]]
        descend(depth - 1, path / 2);
    else if (depth) [[clang::nomerge]] descend(depth - 1, path / 2);
    else if (launches) (void)hipLaunchKernel((void *)empty, 1, 1, nullptr, 0, stream);
    else (void)hipFree(nullptr); // The cheapest call that has a stack.
}

// The CPU nanoseconds of one call.
extern "C" double time_calls(bool are_launches, int depth, unsigned paths, unsigned calls) {
    if (!stream && hipStreamCreate(&stream)) exit(1);
    launches = are_launches;
    unsigned part = launches ? LAUNCHES_BEFORE_A_WAIT : calls;
    double sum = 0;
    for (unsigned done = 0; done < calls;) {
        double start = thread_time();
        for (unsigned end = done + part; done < end; done++) descend(depth, done * 7919 % paths);
        sum += thread_time() - start;
        (void)hipStreamSynchronize(stream);
    }
    return sum / calls;
}

// It takes the place of the tracer's own function, for the calls that are to have no stack.
extern "C" unsigned no_stack() { return 0; }

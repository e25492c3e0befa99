// Launches from known lines. A kernel's template argument is the line that must be its source.
#include <alloca.h>
#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <signal.h>

#include <algorithm>
#include <thread>
#include <vector>

#include "check.h"

#define APART __attribute__((noinline, disable_tail_calls))
#define LAUNCH() at<__LINE__><<<1, 1>>>()

template <int line> __global__ void at() {}
__global__ void twin() {}

static volatile int sink;

// The program says what the stack of each wait is: the names that `Trail` collects, innermost first.
static thread_local std::vector<const char *> trail;
struct Trail {
    Trail(const char *name) { trail.push_back(name); }
    ~Trail() { trail.pop_back(); }
};

APART static void wait_here() {
    std::for_each(trail.rbegin(), trail.rend(), [](const char *name) { printf("%s ", name); });
    puts("");
    CHECK(hipDeviceSynchronize());
}

static void wander(unsigned path, int depth);

APART static void left(unsigned path, int depth) {
    Trail step("left");
    wander(path, depth);
}

APART static void right(unsigned path, int depth) {
    Trail step("right");
    wander(path, depth);
}

// What it leaves unwritten still holds the return addresses of earlier calls.
APART static void stretchy(unsigned path, int depth) {
    Trail step("stretchy");
    volatile char *space = (char *)alloca(16 + path % 7 * 16);
    sink = space[0] = 0;
    wander(path, depth);
}

APART static void aligned(unsigned path, int depth) {
    Trail step("aligned");
    alignas(64) volatile char space[64];
    sink = space[0] = 0;
    wander(path, depth);
}

APART static void wander(unsigned path, int depth) {
    static void (*const steps[])(unsigned, int) = {left, right, stretchy, aligned};
    if (depth) steps[path % 4](path / 4, depth - 1);
    else wait_here();
}

__attribute__((always_inline)) static inline void inlined() { LAUNCH(); }

APART static void recurse(int depth) {
    if (depth) recurse(depth - 1);
    else LAUNCH();
}

static hipGraphExec_t replay;

extern "C" {

void wander_at_random(int times) {
    for (unsigned state = 1; times--; state = state * 1664525 + 1013904223) wander(state >> 12, (state >> 8) % 5);
}

void launch_from_everywhere() {
    for (int i = 0; i < 3; i++) LAUNCH();
    inlined();
    recurse(1000);
    std::thread([] { LAUNCH(); }).join();
    CHECK(hipDeviceSynchronize());
}

APART void wait_in_handler() {
    signal(SIGUSR1, [](int) { CHECK(hipDeviceSynchronize()); });
    raise(SIGUSR1);
}

void capture(bool forks) {
    hipStream_t stream, side;
    hipEvent_t event;
    hipGraph_t graph;
    CHECK(hipStreamCreate(&stream));
    CHECK(hipStreamCreate(&side));
    CHECK(hipEventCreate(&event));
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    twin<<<1, 1, 0, stream>>>(); // first twin
    at<__LINE__><<<1, 1, 0, stream>>>();
    if (forks) {
        CHECK(hipEventRecord(event, stream));
        CHECK(hipStreamWaitEvent(side, event, 0));
    }
    for (int i = 0; i < 2; i++) twin<<<1, 1, 0, forks ? side : stream>>>(); // later twins
    if (forks) {
        CHECK(hipEventRecord(event, side));
        CHECK(hipStreamWaitEvent(stream, event, 0));
    }
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
}

void replay_graph(int times) {
    while (times--) CHECK(hipGraphLaunch(replay, nullptr)); // the replay
    CHECK(hipDeviceSynchronize());
}

// Each library is loaded where the last one was, and called from the same place. Returns that address.
void *wait_through(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    auto relay = (void (*)(hipError_t (*)()))dlsym(library, "relay");
    relay(hipDeviceSynchronize);
    CHECK(dlclose(library));
    return (void *)relay;
}
}

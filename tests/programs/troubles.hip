// Hangs, crashes or only seems to, in the way that its argument names. It prints "ready" once it is in that state.
// The stand-in driver is told to hang a kernel with a grid of STUCK, and to give one of FAULTY a fault.
#include <dlfcn.h>
#include <hip/hip_runtime.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <functional>
#include <map>
#include <string>
#include <thread>

#include "check.h"

enum { STUCK = 7777, FAULTY = 6666, MEGABYTE = 1 << 20 };
static const size_t TOO_MUCH = size_t{1} << 50;

__global__ void healthy() {}
__global__ void culprit(char *) {}
__global__ void victim() {}

static void annotate(const char *function, const char *message = nullptr) {
    reinterpret_cast<int (*)(const char *)>(dlsym(RTLD_DEFAULT, function))(message);
}

static void ready() {
    puts("ready");
    fflush(stdout);
}

[[noreturn]] static void wait_for_ever() {
    for (;;) pause();
}

[[noreturn]] static void rest() {
    ready();
    wait_for_ever();
}

static hipStream_t new_stream() {
    hipStream_t stream;
    CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    return stream;
}

static void work(int kernels = 3, hipStream_t stream = nullptr) {
    for (int i = 0; i < kernels; i++) healthy<<<1, 1, 0, stream>>>();
    CHECK(hipStreamSynchronize(stream));
}

[[noreturn]] static void keep_working(hipStream_t stream = nullptr) {
    for (ready();; usleep(20000)) work(1, stream);
}

static void launch_around(int grid, hipStream_t stream = nullptr, char *address = nullptr) {
    for (int i = 0; i < 100; i++) healthy<<<1, 1, 0, stream>>>();
    culprit<<<grid, 1, 0, stream>>>(address);
    for (int i = 0; i < 5; i++) victim<<<1, 1, 0, stream>>>();
}

static void wait_for_gpu() {
    ready();
    CHECK(hipDeviceSynchronize());
}

static void hang_in_graph() {
    hipStream_t stream = new_stream();
    hipGraph_t graph;
    hipGraphExec_t replay;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    launch_around(STUCK, stream);
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
    ready();
    CHECK(hipGraphLaunch(replay, stream));
    CHECK(hipStreamSynchronize(stream));
}

static void poll_a_hang() {
    launch_around(STUCK);
    for (ready(); hipStreamQuery(nullptr) == hipErrorNotReady;) usleep(1000);
}

static void hang_beside_work() {
    hipStream_t stuck = new_stream(), other = new_stream();
    work(1, other);
    launch_around(STUCK, stuck);
    keep_working(other);
}

static void keep_a_kernel_resident() {
    hipStream_t resident = new_stream(), other = new_stream();
    work(1, other);
    culprit<<<STUCK, 1, 0, resident>>>(nullptr);
    keep_working(other);
}

static char *allocate(size_t bytes = MEGABYTE) {
    char *memory;
    CHECK(hipMalloc(&memory, bytes));
    return memory;
}

// Newer HIP does not let HSA abort, and waits for ever.
[[noreturn]] static void fault_at(char *address) {
    printf("address %p\n", address);
    ready();
    launch_around(FAULTY, nullptr, address);
    wait_for_ever();
}

static void fault_after_free() {
    char *memory = allocate();
    CHECK(hipFree(memory));
    fault_at(memory + 4096);
}

static void fail_to_allocate() {
    void *memory;
    CHECK(hipMalloc(&memory, TOO_MUCH) != hipErrorOutOfMemory);
    (void)hipGetLastError();
}

static void run_out_of_memory() {
    char *held[300];
    for (char *&memory : held) memory = allocate(256);
    fail_to_allocate();
    for (char *memory : held) CHECK(hipFree(memory));
    exit(1);
}

static void stall_in_range() {
    annotate("roctxRangePushA", "epoch");
    for (int i = 0; i < 2000; i++) annotate("roctxRangePushA", "step"), annotate("roctxRangePop");
    annotate("roctxRangePushA", "load batch");
    rest();
}

// Once for each line of its input.
static void stall_in_callback() {
    for (;;) {
        auto wait_for_line = [](hipStream_t, hipError_t, void *) {
            ready();
            if (getchar() == EOF) wait_for_ever();
        };
        CHECK(hipStreamAddCallback(nullptr, wait_for_line, nullptr, 0));
        victim<<<1, 1>>>();
        CHECK(hipDeviceSynchronize());
    }
}

static void start(const std::function<void()> &trouble) {
    CHECK(hipSetDeviceFlags(hipDeviceScheduleBlockingSync)); // A hang must not take a core from other tests.
    work();
    trouble();
    exit(0);
}

// The parent never uses the GPU before it forks.
static void lose_a_worker() {
    int has_begun[2];
    char byte = 0;
    CHECK(pipe(has_begun));
    pid_t worker = fork();
    if (!worker)
        start([&] {
            CHECK(write(has_begun[1], &byte, 1) != 1);
            for (;; usleep(20000)) work(1);
        });
    printf("suspect %d\n", worker);
    start([&] {
        CHECK(read(has_begun[0], &byte, 1) != 1);
        kill(worker, SIGKILL);
        waitpid(worker, nullptr, 0);
        rest();
    });
}

static const std::map<std::string, std::function<void()>> TROUBLES = {
    {"ends", [] {}},
    {"fails", [] { exit(hipSetDevice(99) ? 3 : 0); }},
    {"works", [] { keep_working(); }},
    {"rests", rest},
    {"stalls", stall_in_range},
    {"stalls_in_callback", stall_in_callback},
    {"stops", [] { ready(), raise(SIGSTOP); }},
    {"hangs", [] { launch_around(STUCK), wait_for_gpu(); }},
    {"hangs_unwatched", [] { launch_around(STUCK), rest(); }},
    {"hangs_in_graph", hang_in_graph},
    {"hangs_beside_work", hang_beside_work},
    {"polls_a_hang", poll_a_hang},
    {"keeps_a_kernel", keep_a_kernel_resident},
    {"crashes", [] { raise(SIGSEGV); }},
    {"faults_past_end", [] { fault_at(allocate(2 * MEGABYTE) + 2 * MEGABYTE); }},
    {"faults_after_free", fault_after_free},
    {"faults_at_null", [] { fault_at(nullptr); }},
    {"runs_out", run_out_of_memory},
    {"runs_out_and_aborts", [] { fail_to_allocate(), abort(); }},
    {"retries_and_fails", [] { fail_to_allocate(), allocate(), exit(3); }},
    {"probes", fail_to_allocate},
};

int main(int, char **argv) {
    rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    if (argv[1] == std::string("loses_a_worker")) lose_a_worker();
    printf("suspect %d\n", getpid());
    fflush(stdout);
    start(TROUBLES.at(argv[1]));
}

// Submits GPU work that it does not wait for, says "submitted", and ends when its input does.
// unsynchronised SCENE COUNT
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <atomic>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "check.h"

__global__ void step() {}
__global__ void endless() {}

static hipStream_t new_stream(unsigned flags = hipStreamDefault) {
    hipStream_t stream;
    CHECK(hipStreamCreateWithFlags(&stream, flags));
    return stream;
}

static void launch(int count, hipStream_t stream) {
    for (int i = 0; i < count; i++) step<<<1, 1, 0, stream>>>();
}

// With NULLGPU_WORKGROUP_NS set, this outlasts any test.
static void launch_endless(hipStream_t stream) { endless<<<1 << 30, 1, 0, stream>>>(); }

template <typename Work> static hipGraphExec_t capture(hipStream_t stream, Work work) {
    hipGraph_t graph;
    hipGraphExec_t replay;
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    work();
    CHECK(hipStreamEndCapture(stream, &graph));
    CHECK(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
    return replay;
}

static void await_line() {
    puts("submitted");
    fflush(stdout);
    getchar();
}

static void on_null_stream(int count) { launch(count, nullptr); }

static void on_threads_that_end(int count) {
    for (int i = 0; i < 4; i++) std::thread([=] { launch(count / 4, new_stream()); }).join();
}

// HIP reports nothing for a wait on an event, either.
static void behind_an_event(int count) {
    hipStream_t stream = new_stream();
    hipEvent_t event;
    CHECK(hipEventCreate(&event));
    launch(count, stream);
    CHECK(hipEventRecord(event, stream));
    CHECK(hipEventSynchronize(event));
}

static void replayed(int count) {
    hipStream_t stream = new_stream();
    hipGraphExec_t replay = capture(stream, [=] { launch(count / 4, stream); });
    for (int i = 0; i < 4; i++) CHECK(hipGraphLaunch(replay, stream));
}

// After the first replay, HIP's barriers use signals that kernels had.
static void replayed_in_turn(int count) {
    hipStream_t stream = new_stream();
    hipGraphExec_t replay = capture(stream, [=] { launch(count / 4, stream); });
    for (int i = 0; i < 4; i++) {
        CHECK(hipGraphLaunch(replay, stream));
        CHECK(hipStreamSynchronize(stream));
    }
}

static void ahead_of_a_stuck_kernel(int count) {
    launch(count, nullptr);
    launch_endless(nullptr);
    launch(5, nullptr);
}

static void ahead_of_a_stuck_node(int count) {
    hipStream_t stream = new_stream();
    auto nodes = [=] { launch(count, stream), launch_endless(stream), launch(5, stream); };
    CHECK(hipGraphLaunch(capture(stream, nodes), stream));
}

static void copies(int count) {
    char *pinned, *device;
    CHECK(hipHostMalloc(&pinned, count));
    CHECK(hipMalloc(&device, count));
    hipStream_t stream = new_stream();
    CHECK(hipMemcpyAsync(device, pinned, count, hipMemcpyHostToDevice, stream));
    CHECK(hipMemsetAsync(device, 0, count, stream));
    launch(1, stream);
    CHECK(hipMemcpyAsync(pinned, device, count, hipMemcpyDeviceToHost, stream));
    CHECK(hipMemcpyAsync(device, pinned, count, hipMemcpyHostToDevice, nullptr)); // waits for the other stream
}

// The work is found while a capture is open and an error is unread. Then HIP reports it too.
static void during_a_capture(int count) {
    hipStream_t working = new_stream(), capturing = new_stream(hipStreamNonBlocking);
    launch(count, working);
    hipGraphExec_t replay = capture(capturing, [=] {
        launch(2, capturing);
        CHECK(hipSetDevice(1));
        CHECK(hipSetDevice(99) != hipErrorInvalidDevice);
        await_line();
        CHECK(hipGetLastError() != hipErrorInvalidDevice);
        int device;
        CHECK(hipGetDevice(&device) || device != 1);
        CHECK(hipSetDevice(0));
    });
    CHECK(hipGraphLaunch(replay, capturing));
    launch(count, working);
    CHECK(hipDeviceSynchronize());
}

// The stream that was used first is synchronised last.
static void on_many_streams(int count) {
    std::vector<hipStream_t> streams(count / 4);
    for (hipStream_t &stream : streams) launch(4, stream = new_stream(hipStreamNonBlocking));
    await_line();
    for (; !streams.empty(); streams.pop_back()) CHECK(hipStreamSynchronize(streams.back()));
}

// As a benchmark does, so that it times the GPU and not the launches.
static void behind_a_gate(int count) {
    static std::atomic<bool> is_open;
    hipStream_t stream = new_stream();
    auto gate = [](hipStream_t, hipError_t, void *) {
        while (!is_open) usleep(1000);
    };
    CHECK(hipStreamAddCallback(stream, gate, nullptr, 0));
    launch(count, stream);
    is_open = true;
    CHECK(hipStreamSynchronize(stream));
}

int main(int, char **words) {
#define SCENE(name) {#name, name}
    const std::map<std::string, void (*)(int)> scenes = {
        SCENE(on_null_stream),          SCENE(on_threads_that_end),   SCENE(behind_an_event), SCENE(replayed),
        SCENE(ahead_of_a_stuck_kernel), SCENE(ahead_of_a_stuck_node), SCENE(copies),          SCENE(during_a_capture),
        SCENE(on_many_streams),         SCENE(behind_a_gate),         SCENE(replayed_in_turn)};
    scenes.at(words[1])(atoi(words[2]));
    CHECK(hipGetLastError());
    await_line();
}

// Destroys what its work has just used, round after round. Each round runs KERNELS kernels.
// short_lived SCENE ROUNDS
#include <hip/hip_runtime.h>

#include <map>
#include <string>
#include <thread>

#include "check.h"

// From HIP 7, a stream with fewer than eight commands is synchronised in a way that hides the race.
enum { KERNELS = 20 };

__global__ void step() {}

static hipStream_t new_stream() {
    hipStream_t stream;
    CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    return stream;
}

static hipStream_t launch(int count, hipStream_t stream) {
    for (int i = 0; i < count; i++) step<<<1, 1, 0, stream>>>();
    return stream;
}

static void synchronised_stream() {
    hipStream_t stream = launch(KERNELS, new_stream());
    CHECK(hipStreamSynchronize(stream));
    CHECK(hipStreamDestroy(stream));
}

static void busy_stream_and_event() {
    hipStream_t stream = launch(KERNELS, new_stream());
    hipEvent_t event;
    CHECK(hipEventCreate(&event));
    CHECK(hipEventRecord(event, stream));
    CHECK(hipEventDestroy(event));
    CHECK(hipStreamDestroy(stream));
    CHECK(hipDeviceSynchronize());
}

static void thread_with_default_stream() {
    std::thread([] { CHECK(hipStreamSynchronize(launch(KERNELS, hipStreamPerThread))); }).join();
}

static void graph_with_branches() {
    hipStream_t stream = new_stream(), branch = new_stream();
    hipEvent_t forked, joined;
    hipGraph_t graph;
    hipGraphExec_t replay;
    CHECK(hipEventCreate(&forked) || hipEventCreate(&joined));
    CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal));
    CHECK(hipEventRecord(forked, launch(1, stream)) || hipStreamWaitEvent(branch, forked, 0));
    CHECK(hipEventRecord(joined, launch(KERNELS / 2 - 1, branch)));
    CHECK(hipStreamWaitEvent(launch(KERNELS / 2 - 1, stream), joined, 0));
    CHECK(hipStreamEndCapture(launch(1, stream), &graph));
    CHECK(hipGraphInstantiate(&replay, graph, nullptr, nullptr, 0));
    CHECK(hipGraphLaunch(replay, stream) || hipStreamSynchronize(stream));
    CHECK(hipGraphExecDestroy(replay) || hipGraphDestroy(graph));
    CHECK(hipStreamDestroy(stream) || hipStreamDestroy(branch));
    CHECK(hipEventDestroy(forked) || hipEventDestroy(joined));
}

static void whole_device() {
    CHECK(hipStreamSynchronize(launch(KERNELS, new_stream())));
    CHECK(hipDeviceReset());
}

static void stream_during_a_capture() {
    hipStream_t stream = launch(KERNELS, new_stream()), capturing = new_stream();
    hipGraph_t graph;
    CHECK(hipStreamBeginCapture(capturing, hipStreamCaptureModeGlobal));
    CHECK(hipStreamDestroy(stream));
    CHECK(hipStreamEndCapture(launch(1, capturing), &graph));
    CHECK(hipGraphDestroy(graph) || hipStreamDestroy(capturing));
}

int main(int, char **words) {
#define SCENE(name, threads) \
    { \
        #name, { name, threads } \
    }
    // HIP's own captures and resets are not safe beside another thread's work.
    const std::map<std::string, std::pair<void (*)(), int>> scenes = {
        SCENE(synchronised_stream, 2), SCENE(busy_stream_and_event, 2), SCENE(thread_with_default_stream, 2),
        SCENE(graph_with_branches, 1), SCENE(whole_device, 1),          SCENE(stream_during_a_capture, 1)};
    const auto scene = scenes.at(words[1]);
    auto play = [&] {
        for (int round = 0; round < atoi(words[2]) / scene.second; round++) scene.first();
    };
    std::thread other([&] { scene.second == 2 ? play() : void(); });
    play();
    other.join();
}

// calls floor|call|launch BATCHES THREADS
// Prints the CPU nanoseconds of one repetition in the median batch, and the peak memory in kB.
#include <hip/hip_runtime.h>
#include <time.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

__global__ void empty() {}

static double thread_time() {
    timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

template <typename Step> static double time_of(int repetitions, Step step) {
    double start = thread_time();
    for (int i = 0; i < repetitions; i++) step();
    return (thread_time() - start) / repetitions;
}

// A batch fills at least one of the tracer's windows, so each includes the cost of growing the file.
// Launches come in short parts, because after 32 HIP waits for the GPU to free a signal.
static double time_batch(const std::string &mode, hipStream_t stream) {
    timespec time;
    int device;
    if (mode == "call") return time_of(50000, [&] { (void)hipGetDevice(&device); });
    if (mode == "floor")
        return time_of(50000, [&] { clock_gettime(CLOCK_MONOTONIC, &time), clock_gettime(CLOCK_MONOTONIC, &time); });
    double sum = 0;
    for (int part = 0; part < 200; part++) {
        sum += time_of(16, [&] { (void)hipLaunchKernel((void *)empty, 1, 1, nullptr, 0, stream); });
        (void)hipStreamSynchronize(stream);
    }
    return sum / 200;
}

int main(int, char **argv) {
    int batches = atoi(argv[2]), thread_count = atoi(argv[3]);
    std::vector<double> times(batches * thread_count);
    std::vector<std::thread> threads;
    std::atomic<int> started{0};
    for (int t = 0; t < thread_count; t++)
        threads.emplace_back([&, t] {
            hipStream_t stream;
            if (hipStreamCreate(&stream)) exit(1);
            for (started++; started < thread_count;) std::this_thread::yield();
            for (int batch = 0; batch < batches; batch++) times[t * batches + batch] = time_batch(argv[1], stream);
        });
    for (auto &thread : threads) thread.join();
    std::sort(times.begin(), times.end());
    std::ifstream status("/proc/self/status");
    std::string word;
    while (status >> word && word != "VmHWM:") continue;
    status >> word;
    printf("%f %s\n", times[times.size() / 2], word.c_str());
}

// calls floor|call|launch|each_call BATCHES THREADS
// Prints the CPU nanoseconds of one repetition as the mean of the run, in the median batch, and as the mean with all
// threads' time; then the peak memory in kB. For each_call, the batch's figure is its slowest call in 10,000.
#include <hip/hip_runtime.h>
#include <time.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

__global__ void empty() {}

static double read_clock(clockid_t clock) {
    timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static double thread_time() { return read_clock(CLOCK_THREAD_CPUTIME_ID); }

enum { CALLS_PER_BATCH = 50000 };

// By the wall clock, which also sees a call that waits.
static double slowest_in_10000() {
    std::vector<float> times(CALLS_PER_BATCH);
    int device;
    for (float &time : times) {
        double start = read_clock(CLOCK_MONOTONIC);
        (void)hipGetDevice(&device);
        time = read_clock(CLOCK_MONOTONIC) - start;
    }
    auto place = times.end() - CALLS_PER_BATCH / 10000;
    std::nth_element(times.begin(), place, times.end());
    return *place;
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
    if (mode == "call") return time_of(CALLS_PER_BATCH, [&] { (void)hipGetDevice(&device); });
    if (mode == "each_call") return slowest_in_10000();
    if (mode == "floor")
        return time_of(CALLS_PER_BATCH,
                       [&] { clock_gettime(CLOCK_MONOTONIC, &time), clock_gettime(CLOCK_MONOTONIC, &time); });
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
    double start = 0;
    for (int t = 0; t < thread_count; t++)
        threads.emplace_back([&, t] {
            hipStream_t stream;
            if (hipStreamCreate(&stream)) exit(1);
            for (started++; started < thread_count;) std::this_thread::yield();
            if (t == 0) start = read_clock(CLOCK_PROCESS_CPUTIME_ID);
            for (int batch = 0; batch < batches; batch++) times[t * batches + batch] = time_batch(argv[1], stream);
        });
    for (auto &thread : threads) thread.join();
    double in_all = (read_clock(CLOCK_PROCESS_CPUTIME_ID) - start) / times.size() / CALLS_PER_BATCH;
    double mean = std::accumulate(times.begin(), times.end(), 0.0) / times.size();
    std::sort(times.begin(), times.end());
    std::ifstream status("/proc/self/status");
    std::string word;
    while (status >> word && word != "VmHWM:") continue;
    status >> word;
    printf("%f %f %f %s\n", mean, times[times.size() / 2], in_all, word.c_str());
}

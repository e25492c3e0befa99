// One rank of a job: COUNT launches, each waited for. With Open MPI, the ranks meet before and after.
// It prints its pid, and the wall clock before the first launch and after the last.
#include <hip/hip_runtime.h>
#include <unistd.h>

#include <chrono>

#include "check.h"

#ifdef WITH_OPEN_MPI
// Declared here, as mpi.h's package brings a Fortran compiler with it.
extern "C" {
extern char ompi_mpi_comm_world;
int MPI_Init(int *, char ***);
int MPI_Barrier(void *);
int MPI_Finalize();
}
#define MPI(call) CHECK(call)
#else
#define MPI(call)
#endif

__global__ void step() {}

static long long now() { return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count(); }

int main(int argc, char **argv) {
    MPI(MPI_Init(&argc, &argv));
    CHECK(hipSetDevice(0));
    MPI(MPI_Barrier(&ompi_mpi_comm_world));
    long long before = now();
    for (int i = 0; i < atoi(argv[1]); i++) {
        step<<<1, 1>>>();
        CHECK(hipDeviceSynchronize());
    }
    printf("%d %lld %lld\n", getpid(), before, now());
    MPI(MPI_Barrier(&ompi_mpi_comm_world));
    MPI(MPI_Finalize());
}

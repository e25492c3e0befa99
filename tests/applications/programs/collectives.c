/* Two RCCL ranks, each a process with a GPU of its own, that run a few collectives for some steps. */
#include <rccl/rccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

enum { RANKS = 2, STEPS = 3, VALUES = 1 << 20 };

static ncclUniqueId share_id(int rank, const int channel[2]) {
    ncclUniqueId id;
    if (rank == 0) {
        CHECK(ncclGetUniqueId(&id));
        CHECK(write(channel[1], &id, sizeof id) != sizeof id);
    } else {
        CHECK(read(channel[0], &id, sizeof id) != sizeof id);
    }
    return id;
}

/* The new communicator numbers the ranks the other way round. */
static void exchange_in_a_split(ncclComm_t ranks, int rank, void *sent, void *received, hipStream_t stream) {
    ncclComm_t reversed;
    CHECK(ncclCommSplit(ranks, 0, -rank, &reversed, NULL));
    CHECK(ncclGroupStart());
    CHECK(ncclSend(sent, 1024, ncclFloat, rank, reversed, stream));
    CHECK(ncclRecv(received, 1024, ncclFloat, rank, reversed, stream));
    CHECK(ncclGroupEnd());
    CHECK(hipStreamSynchronize(stream));
    CHECK(ncclCommDestroy(reversed));
}

static void run_rank(int rank, ncclUniqueId id) {
    ncclComm_t ranks;
    hipStream_t stream;
    void *sent, *received;
    CHECK(hipSetDevice(rank));
    CHECK(ncclCommInitRank(&ranks, RANKS, id, rank));
    CHECK(hipStreamCreate(&stream));
    CHECK(hipMalloc(&sent, VALUES * sizeof(float)));
    CHECK(hipMalloc(&received, RANKS * VALUES * sizeof(float)));
    for (int step = 0; step < STEPS; step++) {
        CHECK(ncclAllReduce(sent, received, VALUES, ncclFloat, ncclSum, ranks, stream));
        CHECK(ncclAllReduce(sent, received, 16, ncclBfloat16, ncclMax, ranks, stream));
        CHECK(ncclAllGather(sent, received, VALUES, ncclFloat, ranks, stream));
        CHECK(ncclBroadcast(sent, received, 1024, ncclFloat, 0, ranks, stream));
        CHECK(hipStreamSynchronize(stream));
    }
    exchange_in_a_split(ranks, rank, sent, received, stream);
    CHECK(ncclCommDestroy(ranks));
    printf("rank %d done\n", rank);
}

int main(void) {
    int channel[2], status = 0;
    CHECK(pipe(channel));
    int rank = fork() == 0;
    run_rank(rank, share_id(rank, channel));
    if (rank == 0) wait(&status);
    return status != 0;
}

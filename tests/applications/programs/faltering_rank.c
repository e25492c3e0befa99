/* One of two RCCL ranks, which share an id through the file that is named first. Rank 1 falters as the second
 * argument says. */
#include <rccl/rccl.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "check.h"

enum { RANKS = 2, STEPS = 6, BAD_STEP = 4, VALUES = 1024 };

static const char *trouble = "";

static bool falters(const char *how) { return strcmp(trouble, how) == 0; }

static ncclUniqueId share_id(int rank, const char *path) {
    ncclUniqueId id;
    if (rank == 0) CHECK(ncclGetUniqueId(&id));
    FILE *channel = fopen(path, rank == 0 ? "w" : "r");
    CHECK((rank == 0 ? fwrite(&id, sizeof id, 1, channel) : fread(&id, sizeof id, 1, channel)) != 1);
    CHECK(fclose(channel));
    return id;
}

int main(int argc, char **argv) {
    CHECK(argc != 3);
    int rank = atoi(getenv("RANK"));
    if (rank == 1) trouble = argv[2];
    ncclComm_t ranks;
    hipStream_t stream;
    void *values;
    CHECK(hipSetDevice(rank));
    CHECK(hipStreamCreate(&stream));
    CHECK(hipMalloc(&values, VALUES * sizeof(float)));
    ncclUniqueId id = share_id(rank, argv[1]);
    puts("ready");
    CHECK(fflush(stdout));
    if (falters("never_joins")) pause();
    CHECK(ncclCommInitRank(&ranks, RANKS, id, rank));
    for (int step = 1; step <= STEPS; step++) {
        bool is_bad = step == BAD_STEP;
        if (is_bad && falters("stops")) pause();
        if (is_bad && falters("dies")) raise(SIGKILL);
        size_t count = is_bad && falters("miscounts") ? VALUES / 2 : VALUES;
        CHECK(ncclAllReduce(values, values, count, ncclFloat, ncclSum, ranks, stream));
        CHECK(hipStreamSynchronize(stream));
    }
    CHECK(ncclCommDestroy(ranks));
}

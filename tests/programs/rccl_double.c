/* What real RCCL cannot be made to do at will. Its collectives return RESULT, so that a test sees which copy ran. */
#include <stddef.h>
#include <stdlib.h>

enum { INVALID_ARGUMENT = 4, IN_PROGRESS = 7 };

struct unique_id {
    char bytes[128];
};

struct communicator {
    int member, members;
};

static struct communicator **promised, *made_later;

static struct communicator *make(int member, int members) {
    struct communicator *made = malloc(sizeof *made);
    *made = (struct communicator){member, members};
    return made;
}

int ncclCommInitRank(struct communicator **made, int members, struct unique_id id, int member) {
    *made = make(member, members);
    return id.bytes[127] == 'z' ? 0 : INVALID_ARGUMENT;
}

int ncclCommInitRankConfig(struct communicator **made, int members, struct unique_id id, int member, void *config) {
    return config == (void *)9 ? ncclCommInitRank(made, members, id, member) : INVALID_ARGUMENT;
}

int ncclCommInitRankScalable(struct communicator **made, int members, int member, int count, struct unique_id *ids,
                             void *config) {
    return ncclCommInitRankConfig(made, members, ids[count - 1], member, config);
}

int ncclCommShrink(struct communicator *parent, int *excluded, int count, struct communicator **made, void *config,
                   int flags) {
    *made = make(parent->member, parent->members - count);
    return 0;
}

/* As one that does not block: the handle comes only with finish_split. */
int ncclCommSplit(struct communicator *parent, int color, int key, struct communicator **made, void *config) {
    *(promised = made) = NULL;
    made_later = make(key, parent->members);
    return IN_PROGRESS;
}

void finish_split(void) { *promised = made_later; }

int ncclCommUserRank(struct communicator *of, int *member) { return *member = of->member, 0; }
int ncclCommCount(struct communicator *of, int *members) { return *members = of->members, 0; }
int ncclCommCuDevice(struct communicator *of, int *device) { return *device = 0, 0; }
int ncclCommDestroy(struct communicator *gone) { return free(gone), 0; }
int ncclGroupStart(void) { return 0; }
int ncclGroupEnd(void) { return 0; }

int ncclAllReduce(void *from, void *to, size_t count, int type, int reduction, void *of, void *stream) {
    return count && of ? RESULT : INVALID_ARGUMENT;
}

int ncclSend(void *from, size_t count, int type, int peer, void *of, void *stream) { return RESULT; }

int ncclAllToAllv(void *from, size_t *counts, size_t *places, void *to, size_t *received, size_t *received_places,
                  int type, void *of, void *stream) {
    return stream == (void *)9 ? ncclSend(from, counts[0], type, 0, of, stream) : INVALID_ARGUMENT;
}

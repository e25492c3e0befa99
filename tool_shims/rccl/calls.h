/* One call of RCCL, from before it is passed on until it has returned. */
#pragma once
#include "core/ctf.h"
#include "rccl_model.h"

enum { RCCL_SUCCESS = 0, RCCL_IN_PROGRESS = 7 };

struct rccl_call {
    enum rccl_function function;
    void *next;
    struct rccl_arguments arguments;
    bool is_followed;          /* It is the program's, and not one that RCCL makes inside another. */
    struct ctf_thread *thread; /* Null unless it is recorded. */
    bool has_begun;
    struct ctf_call traced;
    uint64_t collective_id; /* 0 unless the begin of a collective was written */
    uint32_t earlier_history;
    uint64_t new_communicator;
};

void rccl_enter(struct rccl_call *call);
/* Returns `result`. */
int rccl_leave(struct rccl_call *call, int result);

static inline bool rccl_went_well(int result) { return result == RCCL_SUCCESS || result == RCCL_IN_PROGRESS; }

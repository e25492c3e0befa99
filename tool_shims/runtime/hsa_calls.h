/* HSA calls. The wrappers themselves are generated from the headers. */
#pragma once
#include "core/ctf.h"
#include "runtime/hsa_table.h"

struct hsa_wrapper {
    enum hsa_table_id table;
    size_t index;
    void *function;
    void **original;
};

/* All three are in the same order. */
extern const struct ctf_api hsa_api;
extern const struct hsa_wrapper hsa_wrappers[];
extern struct ctf_probe hsa_probes[];

void hsa_calls_attach(void);

/* Null if the call is not recorded. */
struct ctf_thread *hsa_call_begin(struct ctf_call *call);
void hsa_call_end(struct ctf_thread *thread, struct ctf_call *call, int64_t result);

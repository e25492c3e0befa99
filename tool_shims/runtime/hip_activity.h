/* HIP's GPU work, from its submission to its record. */
#pragma once
#include "core/ctf.h"

/* What a call knows of its work. Up to 5.3.0, HIP's own record has neither name nor size, and later ones
 * misread the size of a copy from pinned memory. */
struct hip_submission {
    uint64_t correlation_id, time, bytes;
    const char *kernel_name;
};

/* `key` is what HIP will put in the record as its correlation id. This fills in `time`. */
void hip_activity_expect(uint64_t key, struct hip_submission submission);
/* False if the record was not expected. Else call ctf_work_arrived once it is written. */
bool hip_activity_take(uint64_t key, struct hip_submission *submission);
void hip_activity_write(const struct ctf_hip_record *record, const struct hip_submission *submission);

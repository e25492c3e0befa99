/* The GPU work of each call, from its submission to its record.
 *
 * HIP reports work only when the program next synchronises, which it may never do. So we also follow the signals that
 * HIP gives to the work's packets (signals.h), and write what has finished unreported (overdue.h). HIP's own record of
 * that is then dropped.
 */
#pragma once
#include "runtime/hip/calls.h"

/* An `op` of HIP's records. Up to 5.3.0 a marker is a copy. */
enum { HIP_OPERATION_DISPATCH, HIP_OPERATION_COPY, HIP_OPERATION_BARRIER, HIP_OPERATION_TYPES };

/* HIP has made a command for this call, which must be one that makes work and is not paused. */
void hip_work_announce(struct hip_frame *frame, bool may_be_marker);
/* The call has ended, and no longer holds its work. */
void hip_work_submitted(struct hip_work *work);

/* `id` is our correlation id, or 0. `kernel_name` may be null. */
void hip_work_report(const struct ctf_hip_record *record, uint64_t id, const char *kernel_name);

/* Where HIP cannot be given correlation ids, a record is known by the time at which its packet started. */
uint64_t hip_work_id_by_time(const struct ctf_hip_record *record);

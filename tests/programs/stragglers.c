/* GPU records as a live run may get them: each older than all before it, and some with impossible times. */
#include "core/ctf.h"

int main(void) {
    enum { STRAGGLERS = 300 };
    if (!ctf_attach(CTF_HIP_ACTIVITY, CTF_BACKEND_SDK)) return 1;
    uint64_t now = ctf_system_time();
    for (uint64_t i = 0; i < STRAGGLERS; i++) {
        ctf_record_hip_operation(&(struct ctf_hip_op_begin){0}, now - i, now);
        ctf_record_hip_operation(&(struct ctf_hip_op_begin){0}, 0, 0);
        ctf_flush_mergers(true, false);
    }
    ctf_record_hip_operation(&(struct ctf_hip_op_begin){0}, now, UINT64_MAX);
}

#include "runtime/kernel_symbols.h"
#include "runtime/progress.h"
#include "runtime/progress/allocations.h"
#include "runtime/progress/faults.h"
#include "runtime/progress/snapshots.h"

void progress_attach(void) {
    if (!ctf_wants_domain(CTF_HIP_API, CTF_BACKEND_RUNTIME) &&
        !ctf_wants_domain(CTF_KERNEL_EVENTS, CTF_BACKEND_RUNTIME))
        return;
    kernel_symbols_attach();
    snapshots_attach();
    allocations_attach();
    faults_attach();
}

void progress_detach(void) { snapshots_detach(); }

#include "runtime/hip.h"
#include "runtime/hip/functions.h"
#include "runtime/hip/handlers.h"
#include "runtime/hip/overdue.h"
#include "runtime/hip/protocols.h"
#include "runtime/hip/signals.h"
#include "runtime/kernel_symbols.h"

struct hip_guest *hip_guest;

void hip_attach_to_hsa(void) {
    if (!ctf_wants_domain(CTF_HIP_API, CTF_BACKEND_RUNTIME)) return;
    kernel_symbols_attach();
    hip_signals_attach();
    hip_handlers_attach();
}

static void find_guest(void) {
    static struct hip_guest nobody;
    struct hip_guest *(*of_preload)(void) = (__typeof__(of_preload))ctf_find_loaded_function("ctf_hip_guest", NULL);
    hip_guest = of_preload ? of_preload() : &nobody;
}

void hip_attach(void) {
    static atomic_flag is_attached = ATOMIC_FLAG_INIT;
    if (!ctf_wants_domain(CTF_HIP_API, CTF_BACKEND_RUNTIME)) return;
    void *library = ctf_loaded_library("libamdhip64");
    if (!library || atomic_flag_test_and_set(&is_attached) || !ctf_attach(CTF_HIP_API, CTF_BACKEND_RUNTIME)) return;
    ctf_attach(CTF_HIP_ACTIVITY, CTF_BACKEND_RUNTIME);
    hip_library_open(library);
    find_guest();
    if (hip_list_functions() && (hip_hook_tracer_callback() || hip_hook_api_callbacks())) hip_overdue_start();
    else ctf_notify("%s has no tracing hooks that this release knows; try --backend sdk", hip_library.path);
}

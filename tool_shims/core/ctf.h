/* All that a front end needs of the core.
 *
 * 1. ctf_attach says whether to record a domain, and ctf_enable_probes prepares its functions.
 * 2. A call on its own thread: ctf_thread, ctf_begin_call, ctf_end_call.
 * 3. Anything that arrives late: ctf_open_record, the event writers, ctf_merger_submit.
 */
#pragma once
#include "core/annotations.h"
#include "core/calls.h"
#include "core/hip_operations.h"
#include "core/housekeeping.h"
#include "core/hsa_operations.h"
#include "core/kernel_names.h"
#include "core/libraries.h"
#include "core/map.h"
#include "core/process.h"
#include "core/tables.h"
#include "core/thread.h"
#include "core/window.h"

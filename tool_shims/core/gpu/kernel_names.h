/* Kernel names as users read them. */
#pragma once

/* The symbol demangled, and cut down if --basenames is on. The result lasts as long as the process. */
const char *ctf_kernel_name(const char *symbol);

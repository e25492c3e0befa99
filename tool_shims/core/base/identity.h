/* What tells this process from any other that has had its pid. Each is 0 or empty where /proc does not say. */
#pragma once
#include <stdint.h>

enum { CTF_BOOT_ID_SIZE = 37 };

uint64_t ctf_start_ticks(void);
uint64_t ctf_pid_namespace(void);
void ctf_boot_id(char id[CTF_BOOT_ID_SIZE]);

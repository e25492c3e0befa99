/* Records a GPU's fault, and names the kernels that it had in hand. What HSA and the program then do about the fault is
 * unchanged. */
#pragma once
#include "runtime/hsa_table.h"

void faults_attach(void);

/* Puts a handler of ours, which calls the program's, in its place. */
void faults_watch_queue(hsa_error_handler **on_error, void **data);

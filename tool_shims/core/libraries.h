/* Finds the ROCm libraries that the program has loaded, whatever their scope. We never load one. */
#pragma once

/* A handle on the first loaded library whose file name starts with `prefix`, or null. */
void *ctf_loaded_library(const char *prefix);
/* The file that holds this address. */
const char *ctf_library_path(const void *address);

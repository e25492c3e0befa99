/* What we ask of the compiler. */
#pragma once
#include <stdint.h>
#include <string.h>

/* A shim hides every other symbol. */
#define EXPORT __attribute__((visibility("default")))

#define CTF_LIKELY(condition) __builtin_expect(!!(condition), 1)

/* Reads a value wherever it lies, aligned or not. */
#define CTF_LOAD(type, base, offset) (*(type *)memcpy(&(type){0}, (const uint8_t *)(base) + (offset), sizeof(type)))

/* The first use of any other kind of thread-local variable may allocate, which a signal handler must not. */
#define CTF_THREAD_LOCAL __attribute__((tls_model("initial-exec"))) _Thread_local

/* A library with rocTX's interface that says which copy of it was called. */
#include <stdio.h>

void roctxMarkA(const char *message) {
    printf("%s got %s\n", COPY, message);
    fflush(stdout);
}

/* As a framework calls it. */
void mark_through_the_linker(const char *message) { roctxMarkA(message); }

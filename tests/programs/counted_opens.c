/* Says at exit how often a file that was to be made existed already. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

static _Atomic long refusals;

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int fd = openat(AT_FDCWD, path, flags, va_arg(rest, int));
    va_end(rest);
    refusals += fd < 0 && errno == EEXIST;
    return fd;
}

__attribute__((destructor)) static void report(void) {
    if (refusals) fprintf(stderr, "names that were taken: %ld\n", (long)refusals);
}

/* Preloaded, it silently drops records: what is written through a mapping of a stream's file never reaches it.
 * VANISH names the streams, as in "hip_api kernel_events". The first page of each file is spared. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_chosen(int fd) {
    char link[64], path[PATH_MAX] = "", stream[32];
    snprintf(link, sizeof link, "/proc/thread-self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) < 0 || !strrchr(path, '/')) return 0;
    if (sscanf(strrchr(path, '/'), "/%*d_%31[a-z_]", stream) != 1) return 0;
    stream[strlen(stream) - 1] = 0; /* the underscore before the file's number */
    return strstr(getenv("VANISH"), stream) != NULL;
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    if ((flags & MAP_SHARED) && offset && is_chosen(fd)) flags ^= MAP_SHARED | MAP_PRIVATE;
    return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);
}

#include "core/base/identity.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void read_text(const char *path, char *text, size_t size) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, size - 1);
    text[length > 0 ? length : 0] = '\0';
    if (fd >= 0) close(fd);
}

uint64_t ctf_start_ticks(void) {
    enum { NAME_FIELD = 2, START_FIELD = 22 };
    char fields[1024];
    read_text("/proc/self/stat", fields, sizeof fields);
    const char *at = strrchr(fields, ')');
    for (int field = NAME_FIELD; at && field < START_FIELD; field++) at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

uint64_t ctf_pid_namespace(void) {
    struct stat file;
    return stat("/proc/self/ns/pid", &file) ? 0 : file.st_ino;
}

void ctf_boot_id(char id[CTF_BOOT_ID_SIZE]) { read_text("/proc/sys/kernel/random/boot_id", id, CTF_BOOT_ID_SIZE); }

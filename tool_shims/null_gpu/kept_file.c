#include <fcntl.h>
#include <unistd.h>

#include "null_gpu/driver.h"

/* Far above the numbers that a program gets next, so that none passes to it between our check and our write. */
enum { FIRST_KEPT_FD = 512 };

void keep_file(struct kept_file *file, int fd) {
    struct stat status;
    *file = (struct kept_file){0};
    if (fd < 0 || fstat(fd, &status)) return;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, FIRST_KEPT_FD);
    if (moved >= 0) close(fd);
    *file = (struct kept_file){.fd = moved >= 0 ? moved : fd, .device = status.st_dev, .inode = status.st_ino};
}

bool is_same_file(const struct kept_file *file, const struct stat *other) {
    return other->st_ino == file->inode && other->st_dev == file->device;
}

bool is_still_open(const struct kept_file *file) {
    struct stat status;
    return file->inode && !fstat(file->fd, &status) && is_same_file(file, &status);
}

void forget_file(struct kept_file *file) {
    if (is_still_open(file)) close(file->fd);
    *file = (struct kept_file){0};
}

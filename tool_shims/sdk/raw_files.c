#include "sdk/raw_files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/store/files.h"

enum { NAME_SIZE = 96 };

static const char *folder;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ctf_text load_deltas;

/* Files are named by process, so a child has none of its parent's code objects. */
CTF_AFTER_FORK(forget_code_objects) {
    pthread_mutex_init(&lock, NULL);
    ctf_text_init(&load_deltas);
}

bool raw_files_open(void) {
    ctf_text_init(&load_deltas);
    return (folder = ctf_copy_variable("CTF_PLUGIN_THREAD_TRACE"));
}

static void write_file(const char *name, int flags, const void *bytes, size_t size) {
    struct ctf_caller caller = ctf_save_caller();
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%d_%s", folder, getpid(), name);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666);
    if (fd < 0 || !ctf_file_write(fd, bytes, size, (uint64_t)lseek(fd, 0, SEEK_END)))
        ctf_notify("the thread trace is incomplete: cannot write in %s: %s", folder, strerror(errno));
    ctf_file_close(fd);
    ctf_restore_caller(caller);
}

static void copy_file(const char *name, int fd) {
    struct stat file;
    void *bytes = fstat(fd, &file) ? MAP_FAILED : mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED) {
        ctf_notify("cannot read a code object, so its instructions will not be decoded: %s", strerror(errno));
        return;
    }
    write_file(name, O_TRUNC, bytes, (size_t)file.st_size);
    munmap(bytes, (size_t)file.st_size);
}

void raw_files_keep_code_object(const rocprofiler_callback_tracing_code_object_load_data_t *object) {
    char name[NAME_SIZE];
    (void)snprintf(name, sizeof name, "gpu_code_object_id_%" PRIu64 ".out", object->code_object_id);
    if (object->storage_type == ROCPROFILER_CODE_OBJECT_STORAGE_TYPE_MEMORY)
        write_file(name, O_TRUNC, CTF_LOAD(const void *, &object->memory_base, 0), object->memory_size);
    else if (object->storage_type == ROCPROFILER_CODE_OBJECT_STORAGE_TYPE_FILE) copy_file(name, object->storage_file);
    pthread_mutex_lock(&lock);
    ctf_text_printf(&load_deltas, "%s\"%" PRIu64 "\": %" PRId64, load_deltas.length ? ", " : "", object->code_object_id,
                    object->load_delta);
    pthread_mutex_unlock(&lock);
}

void raw_files_append(const struct capture *capture, int32_t gpu, int64_t engine, const void *data, size_t size) {
    char name[NAME_SIZE];
    (void)snprintf(name, sizeof name, "%d_shader_engine_%" PRId64 "_%" PRIu64 ".att", gpu, engine,
                   capture->dispatch_id);
    write_file(name, 0, data, size);
}

static void add_json_string(struct ctf_text *text, const char *value) {
    ctf_text_add(text, "\"");
    for (; *value; value++) {
        if ((unsigned char)*value < ' ' || *value == '"' || *value == '\\') ctf_text_printf(text, "\\u%04x", *value);
        else ctf_text_append(text, value, 1);
    }
    ctf_text_add(text, "\"");
}

void raw_files_write_notes(const struct capture *capture, int32_t gpu) {
    struct ctf_text notes;
    ctf_text_init(&notes);
    ctf_text_add(&notes, "{\"kernel_name\": ");
    add_json_string(&notes, capture->kernel_name);
    ctf_text_unsigned(&notes, ", \"begin_ns\": ", capture->begin);
    ctf_text_unsigned(&notes, ", \"clock_offset_ns\": ", ctf_epoch_offset());
    ctf_text_unsigned(&notes, ", \"buffer_size\": ", capture->buffer_size);
    ctf_text_add(&notes, ", \"buffer_full\": [");
    for (uint64_t rest = capture->full_engines; rest; rest &= rest - 1)
        ctf_text_signed(&notes, rest == capture->full_engines ? "" : ", ", __builtin_ctzll(rest));
    char name[NAME_SIZE];
    (void)snprintf(name, sizeof name, "%d_dispatch_%" PRIu64 ".json", gpu, capture->dispatch_id);
    pthread_mutex_lock(&lock);
    ctf_text_printf(&notes, "], \"load_deltas\": {%s}}\n", load_deltas.chars);
    write_file(name, O_TRUNC, notes.chars, notes.length);
    pthread_mutex_unlock(&lock);
    ctf_text_free(&notes);
}

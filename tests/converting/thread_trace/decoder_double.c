/* A test double of librocprof-trace-decoder. It decodes nothing: its "data" is a script of one letter for
 * each thing to report. Its wave runs the code that the caller's disassembly gives it. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { GFXIP, OCCUPANCY, PERF_EVENT, WAVE, INFO, DEBUG, SHADER_DATA, REALTIME, REALTIME_HZ };
enum { SUCCESS, OUT_OF_RESOURCES = 2, INVALID_DATA = 4 };
enum { VALU = 6, IMMED = 9 };
enum { CODE_OBJECT = 3, BEGIN = 1000, MOST_INSTRUCTIONS = 16 };

struct pc {
    uint64_t address, code_object;
};
struct occupancy {
    struct pc pc;
    uint64_t time;
    uint8_t reserved, cu, simd, slot;
    uint32_t start : 1;
};
struct perf_event {
    int64_t time;
    uint16_t events[4];
    uint8_t cu, bank;
};
struct realtime {
    int64_t cycle;
    uint64_t ticks, reserved;
};
struct state {
    int32_t type, duration;
};
struct instruction {
    uint32_t category : 8, stall : 24;
    int32_t duration;
    int64_t time;
    struct pc pc;
};
struct wave {
    uint8_t cu, simd, slot, contexts;
    uint32_t reserved[3];
    int64_t begin, end;
    uint64_t state_count, instruction_count;
    struct state *states;
    struct instruction *instructions;
};

typedef uint64_t get_data(uint8_t **, uint64_t *, void *);
typedef int put_records(int, void *, uint64_t, void *);
typedef int get_instruction(char *, uint64_t *, uint64_t *, struct pc, void *);

static void report_wave(put_records *put, get_instruction *disassemble, void *user) {
    struct instruction instructions[MOST_INSTRUCTIONS];
    struct pc pc = {0, CODE_OBJECT};
    uint64_t count = 0;
    int32_t length = 0;
    while (count < MOST_INSTRUCTIONS) {
        char text[128] = "";
        uint64_t size = 0;
        uint64_t room = 4; /* Too little, as the real one's can be. */
        if (disassemble(text, &size, &room, pc, user) != OUT_OF_RESOURCES) break;
        if (disassemble(text, &size, &room, pc, user) != SUCCESS) break;
        int waits = strncmp(text, "s_waitcnt", strlen("s_waitcnt")) == 0;
        instructions[count] = waits ? (struct instruction){IMMED, 70000, 70000, BEGIN + length, pc}
                                    : (struct instruction){VALU, 0, 4, BEGIN + length, pc};
        length += instructions[count++].duration;
        pc.address += size;
    }
    if (!count) instructions[count++] = (struct instruction){VALU, 0, 4, BEGIN, {0, 0}};
    struct state state = {2, length};
    struct wave wave = {1, 2, 5, 1, {0}, BEGIN, BEGIN + length, 1, count, &state, instructions};
    struct occupancy ends[] = {{{0, CODE_OBJECT}, BEGIN, 0, 1, 2, 5, 1},
                               {{0, CODE_OBJECT}, BEGIN + length, 0, 1, 2, 5, 0}};
    put(OCCUPANCY, ends, 2, user);
    put(WAVE, &wave, 1, user);
}

int rocprof_trace_decoder_parse_data(get_data *get, put_records *put, get_instruction *disassemble, void *user) {
    struct perf_event banks[] = {{BEGIN, {1, 2, 3, 4}, 1, 0}, {BEGIN, {5, 6, 7, 8}, 1, 1}};
    uint8_t *script = NULL;
    uint64_t size = 0;
    put(GFXIP, (void *)9, 0, user); /* NOLINT(performance-no-int-to-ptr): the real one does this. */
    while (get(&script, &size, user)) {
        for (uint64_t i = 0; i < size; i++) {
            switch (script[i]) {
            case 'w': report_wave(put, disassemble, user); break;
            case 'l': put(INFO, (int[]){1}, 1, user); break;
            case 's': put(INFO, (int[]){2}, 1, user); break;
            case 'i': put(INFO, (int[]){3}, 1, user); break;
            case 'p': put(PERF_EVENT, banks, 2, user); break;
            case 'r':
                put(REALTIME_HZ, (uint64_t[]){100000000}, 1, user);
                put(REALTIME, (struct realtime[]){{0, 500, 0}, {2000, 600, 0}}, 2, user);
                break;
            case '!': abort();
            default: return INVALID_DATA;
            }
        }
    }
    return SUCCESS;
}

const char *rocprof_trace_decoder_get_status_string(int status) { return status ? "invalid data" : "success"; }

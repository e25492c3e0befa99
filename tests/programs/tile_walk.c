/* Plays a kernel on the host: each of 2 by 2 workgroups reads its 16 by 32 tile of a matrix, top to bottom.
 *
 * A wave of 64 lanes reads two rows, and each workgroup has two waves. `wave` holds what would be in their
 * registers, and tests/memory_trace/host_waves.py shows it to the debugger under the registers' names.
 */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { ROWS = 32, COLUMNS = 60, PITCH = 64, TILE_ROWS = 16, TILE_COLUMNS = 32, LANES = 64 };

float matrix[ROWS][PITCH];

/* Signed, as rocGDB's are. */
struct {
    char position[32];
    int32_t s8, s9, s10, s11, s12, v2[LANES];
    int64_t exec;
} wave;

__attribute__((noinline)) void tile_kernel(void) {
    __asm__ volatile("nop; .globl tile_load; tile_load: nop; .globl tile_store; tile_store: nop" ::: "memory");
}

static void run_wave(int x, int y, int step) {
    uintptr_t base = (uintptr_t)matrix;
    snprintf(wave.position, sizeof wave.position, "(%d,%d,0)/%d", x, y, step % 2);
    wave.s8 = (int32_t)base;
    wave.s9 = (int32_t)(base >> 32);
    wave.s10 = sizeof matrix;
    wave.s12 = (y * TILE_ROWS + 2 * step) * sizeof matrix[0];
    wave.exec = 0;
    for (int lane = 0; lane < LANES; lane++) {
        int column = x * TILE_COLUMNS + lane % TILE_COLUMNS;
        wave.v2[lane] = (lane / TILE_COLUMNS * PITCH + column) * sizeof(float);
        /* Both ways in which kernels mask an edge: the first row by exec, the second by a huge offset. */
        if (column < COLUMNS || lane >= TILE_COLUMNS) wave.exec |= (int64_t)(1ULL << lane);
        if (column >= COLUMNS) wave.v2[lane] = INT32_MIN;
    }
    tile_kernel();
}

int main(int count, char **arguments) {
    for (int i = 1; i < count; i++) printf("[%s]", arguments[i]);
    fflush(stdout);
    for (int step = 0; step < TILE_ROWS / 2; step++) {
        for (int group = 0; group < 4; group++) run_wave(group % 2, group / 2, step);
        if (step == 2 && count > 1 && !strcmp(arguments[1], "interrupt")) raise(SIGINT);
    }
    return 3;
}

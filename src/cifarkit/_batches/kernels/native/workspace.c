/* Makes, grows and frees a workspace. */
#include "workspace.h"

CpuWorkspace *new_workspace(void) {
    CpuWorkspace *w = malloc(sizeof *w);
    if (w) memset(w, 0, offsetof(CpuWorkspace, unmixed)); /* The large arrays need no zeros. */
    return w;
}

int set_lanes(CpuWorkspace *w, const Program *program, int lanes) {
    if (lanes == w->lanes) return 1;
    const size_t count = (size_t)program->register_count * lanes;
    Register *registers =
        malloc((count + (size_t)lanes * program->max_instructions * WIDTH) * sizeof *registers);
    if (!registers) return 0;
    free(w->registers);
    w->lanes = lanes, w->registers = registers, w->drawn = (Instruction *)(registers + count);
    for (int k = 0; k < program->register_count; k++)
        for (int i = 0; i < lanes; i++) *registers++ = program->registers[k];
    return 1;
}

static void *take_block(char **next, size_t size) {
    char *start = *next;
    *next += (size + 2 * SLACK - 1) / SLACK * SLACK;
    return start;
}

int grow(CpuWorkspace *w, int height, int width) {
    height = imax(w->height, height), width = imax(w->width, width);
    const size_t bytes = 3 * (size_t)height * width, floats = bytes * sizeof(float);
    const size_t words = 3 * sizeof(u32) * (height + 2 * BORDER) * (width + 2 * BORDER);
    char *next = malloc(4 * bytes + words + 4 * floats + 20 * SLACK);
    if (!next) return 0;
    free(w->memory);
    w->memory = next, w->height = height, w->width = width;
    w->unmixed[w->previous].program.index = -1;
    next += -(uintptr_t)next % SLACK;
    u8 **images[] = {&w->images[0], &w->images[1], &w->temp, &w->saved};
    float **values[] = {&w->unmixed[0].values, &w->unmixed[1].values, &w->mixed, &w->sum};
    for (int k = 0; k < 4; k++) *images[k] = take_block(&next, bytes);
    w->words = take_block(&next, words);
    for (int k = 0; k < 4; k++) *values[k] = take_block(&next, floats);
    return 1;
}

void free_workspace(CpuWorkspace *w) {
    for (int k = 0; k < CACHED_TAPS; k++) free(w->taps[k].first);
    free(w->registers);
    free(w->memory);
    free(w);
}

/* Takes numbers from torch's generator, as torch would. */
#pragma once
#include <math.h>

#include "workspace.h"

/* Makes the next words. `words` may be `before`. */
static void twist(u32 *words, const u32 *before) {
    memmove(words, before, TWISTER_WORDS * sizeof *words);
    for (int i = 0; i < TWISTER_WORDS; i++) {
        const int next = i + 1 < TWISTER_WORDS ? i + 1 : 0, far = i < 227 ? i + 397 : i - 227;
        const u32 y = (words[i] & 0x80000000) | (words[next] & 0x7FFFFFFF);
        words[i] = words[far] ^ y >> 1 ^ (-(y & 1) & 0x9908B0DF);
    }
}

static inline u32 next_word(Twister *twister, Workspace *w) {
    if (twister->next >= TWISTER_WORDS)
        twist(w->twisted, twister->words), twister->words = w->twisted, twister->next = 0;
    u32 y = twister->words[twister->next++];
    y ^= y >> 11, y ^= y << 7 & 0x9D2C5680, y ^= y << 15 & 0xEFC60000;
    return twister->used++, y ^ y >> 18;
}

static double next_unit(Twister *twister, Workspace *w) {
    const u64 high = next_word(twister, w) & 0x1FFFFF;
    return (double)(high << 32 | next_word(twister, w)) * 0x1p-53;
}

/* Box and Muller's method makes two, and torch keeps the second for its next call. So this agrees
 * with torch only while nothing else has drawn a normal number since the seed was set. */
static double next_normal(Twister *twister, Workspace *w) {
    if (!(w->has_spare_normal = !w->has_spare_normal)) return w->spare_normal;
    const double angle = 6.283185307179586 * next_unit(twister, w);
    const double radius = sqrt(-2 * log1p(-next_unit(twister, w)));
    return w->spare_normal = radius * sin(angle), radius * cos(angle);
}

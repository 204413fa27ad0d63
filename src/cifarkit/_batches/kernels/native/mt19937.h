/* The MT19937 generator, which is torch's RNG on the CPU. */
#pragma once
#include "workspace.h"

/* Computes the next state from the previous one. `words` and `before` may be the same array. */
static void twist(u32 *words, const u32 *before) {
    memmove(words, before, MT19937_WORDS * sizeof *words);
    for (int i = 0; i < MT19937_WORDS; i++) {
        const int next = i + 1 < MT19937_WORDS ? i + 1 : 0, far = i < 227 ? i + 397 : i - 227;
        const u32 y = (words[i] & 0x80000000) | (words[next] & 0x7FFFFFFF);
        words[i] = words[far] ^ y >> 1 ^ (-(y & 1) & 0x9908B0DF);
    }
}

static inline u32 next_word(Mt19937 *rng, CpuWorkspace *w) {
    if (rng->next >= MT19937_WORDS)
        twist(w->rng_words, rng->words), rng->words = w->rng_words, rng->next = 0;
    u32 y = rng->words[rng->next++];
    y ^= y >> 11, y ^= y << 7 & 0x9D2C5680, y ^= y << 15 & 0xEFC60000;
    return rng->used++, y ^ y >> 18;
}

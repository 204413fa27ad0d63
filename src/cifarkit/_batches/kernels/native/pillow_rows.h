/* Converts between CHW and Pillow's memory, where a pixel is a word: red, green, blue and 255. */
#pragma once
#include "geometry.h"

/* Returns all the pixels as one array, or NULL if the rows are padded, scattered or unaligned. */
static u32 *as_one_array(PillowImage image) {
    const uintptr_t start = (uintptr_t)*image.rows;
    uintptr_t gaps = start % sizeof(u32);
    for (int y = 1; y < image.height; y++)
        gaps |= (uintptr_t)image.rows[y] - start - sizeof(u32) * y * image.width;
    return gaps ? NULL : (u32 *)*image.rows;
}

static ChwImage read_pillow(u8 *chw, PillowImage image, CpuWorkspace *w) {
    const u32 *words = as_one_array(image);
    for (int y = 0; !words && y < image.height; y++)
        memcpy(w->words + y * image.width, image.rows[y], sizeof(u32) * image.width);
    to_chw(chw, words ? words : w->words, image.height * image.width);
    return (ChwImage){chw, image.height, image.width};
}

static void write_pillow(PillowImage image, const u8 *chw, CpuWorkspace *w) {
    u32 *words = as_one_array(image);
    to_words(words ? words : w->words, chw, image.height * image.width);
    for (int y = 0; !words && y < image.height; y++)
        memcpy(image.rows[y], w->words + y * image.width, sizeof(u32) * image.width);
}

/* Finds a source image, and makes planes of it if it has another layout. */
#pragma once
#include "workspace.h"

/* Returns where the row's bytes start, or NULL if there is no such row. */
static const u8 *start_of(const Sources *s, int64_t row) {
    return 0 <= row && row < s->count ? s->start + row * s->image_step : NULL;
}

SPECIALIZED void gather_with(u8 *restrict out, const u8 *restrict in, const Sources *s,
                             ptrdiff_t channel_step, ptrdiff_t pixel_step) {
    const int n = s->height * s->width;
    const int length = s->line_step == s->width * pixel_step ? n : s->width;
    for (int i = 0; i < n; i += length) {
        const u8 *restrict line = in + i / length * s->line_step;
        u8 *restrict red = out + i, *restrict green = red + n, *restrict blue = green + n;
        for (ptrdiff_t x = 0; x < length; x++) {
            const u8 *pixel = line + x * pixel_step;
            red[x] = *pixel, green[x] = pixel[channel_step], blue[x] = pixel[2 * channel_step];
        }
    }
}

static Image source_image(const Sources *s, int64_t row, Workspace *w) {
    const u8 *in = start_of(s, row);
    if (s->pixel_step == 1 && s->line_step == s->width && s->channel_step == s->height * s->width)
        return (Image){in, s->height, s->width};
    if (s->channel_step == 1 && s->pixel_step == 3)
        gather_with(w->images[0], in, s, 1, 3);
    else if (s->channel_step == 1 && s->pixel_step == 4) /* Pillow keeps its pixels so. */
        gather_with(w->images[0], in, s, 1, 4);
    else
        gather_with(w->images[0], in, s, s->channel_step, s->pixel_step);
    return (Image){w->images[0], s->height, s->width};
}

/* Returns the image, copied to the workspace if it is not there: vectors may read past its end. */
static Image in_workspace(Image image, Workspace *w) {
    if (image.bytes != w->images[0] && image.bytes != w->images[1])
        image.bytes = memcpy(w->images[0], image.bytes, 3 * (size_t)pixels_of(image));
    return image;
}

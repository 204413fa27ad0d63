/* Finds a source image, and copies it to contiguous CHW if it has another layout. */
#pragma once
#include "pillow_rows.h"

/* Returns the address of the image with that index, or NULL if there is none. */
static const u8 *image_address(const SourceImages *s, int64_t index) {
    return 0 <= index && index < s->count ? s->start + index * s->image_stride : NULL;
}

SPECIALIZED void gather_with(u8 *restrict out, const u8 *restrict in, const SourceImages *s,
                             ptrdiff_t channel_step, ptrdiff_t pixel_step) {
    const int n = s->height * s->width;
    const int length = s->line_stride == s->width * pixel_step ? n : s->width;
    for (int i = 0; i < n; i += length) {
        const u8 *restrict line = in + i / length * s->line_stride;
        u8 *restrict red = out + i, *restrict green = red + n, *restrict blue = green + n;
        for (ptrdiff_t x = 0; x < length; x++) {
            const u8 *pixel = line + x * pixel_step;
            red[x] = *pixel, green[x] = pixel[channel_step], blue[x] = pixel[2 * channel_step];
        }
    }
}

/* Copies a float32 source image to dense CHW, or to dense HWC. */
static void copy_floats(float *out, const SourceImages *s, int channels_last) {
    const ptrdiff_t n = s->height * s->width, size = sizeof *out;
    const ptrdiff_t channel = channels_last ? 1 : n, pixel = channels_last ? 3 : 1;
    if (s->channel_step == channel * size && s->pixel_step == pixel * size &&
        s->line_stride == s->width * pixel * size) {
        memmove(out, s->start, (size_t)(3 * n * size));
        return;
    }
    for (int c = 0; c < 3; c++)
        for (int y = 0; y < s->height; y++)
            for (int x = 0; x < s->width; x++)
                memmove(out + c * channel + (y * s->width + x) * pixel,
                        s->start + c * s->channel_step + y * s->line_stride + x * s->pixel_step,
                        sizeof *out);
}

/* Converts a float32 source image to uint8 in `w->images[0]`, as `ToPILImage` does. Returns whether
 * all of its values fit. For others, and for NaN, NumPy's result depends on the processor. */
static int quantize_source(const SourceImages *s, CpuWorkspace *w) {
    copy_floats(w->mixed, s, 0);
    const float *restrict values = w->mixed;
    u8 *restrict out = w->images[0];
    int all_fit = 1;
    for (int i = 0, count = 3 * s->height * s->width; i < count; i++) {
        const float level = values[i] * 255;
        const int fits = (level > -1) & (level < 256);
        out[i] = (u8)(int)(fits ? level : 0), all_fit &= fits;
    }
    return all_fit;
}

static ChwImage source_image(const Job *job, int64_t index, CpuWorkspace *w) {
    if (job->pillow_source.rows) return read_pillow(w->images[0], job->pillow_source, w);
    const SourceImages *s = &job->sources;
    if (job->has_float_source) return (ChwImage){w->images[0], s->height, s->width};
    const u8 *in = image_address(s, index);
    if (s->pixel_step == 1 && s->line_stride == s->width && s->channel_step == s->height * s->width)
        return (ChwImage){in, s->height, s->width};
    if (s->channel_step == 1 && s->pixel_step == 3)
        gather_with(w->images[0], in, s, 1, 3);
    else
        gather_with(w->images[0], in, s, s->channel_step, s->pixel_step);
    return (ChwImage){w->images[0], s->height, s->width};
}

/* Returns the image, copied to the workspace if it is not there: vectors may read past its end. */
static ChwImage in_workspace(ChwImage image, CpuWorkspace *w) {
    if (image.data != w->images[0] && image.data != w->images[1])
        image.data = memcpy(w->images[0], image.data, 3 * (size_t)pixel_count(image));
    return image;
}

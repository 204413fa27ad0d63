/* Executes a batch's instructions on a GPU. reference/ defines the result.
 *
 * One block of threads makes one image, from the dataset's bytes to the output's layout and type.
 * The instructions are trusted: only cifarkit's steps write them, and job.py sizes the workspace
 * from them.
 */
#include "geometry.cuh"
#include "values.cuh"

extern __shared__ double shared_memory[];

/* Returns the line's image after its byte instructions. */
TOGETHER const u8 *make_bytes(const double *line, long long row, u8 *workspace, const Job &job) {
    const Layout &at = job.layout;
    u8 *first = workspace + at.first, *spare = workspace + at.spare, *aside = workspace + at.aside;
    int *numbers = (int *)(workspace + at.numbers);
    float *sum = (float *)(workspace + at.sum);

    Image in = {job.images + row * 3 * SIDE * SIDE, SIDE, SIDE};
    for (int slot = 0; slot < job.byte_slots; slot++) {
        const double *it = line + job.slot_starts[slot], *a = it + 1;
        const int op = (int)*it, n = pixels_of(in);
        u8 *out = in.bytes == first ? workspace + at.second : first;
        switch (op) {
        case SKIP: continue;
        case PLACE: place(out, in, a); break;
        case MIRROR:
        case FLIP: reverse(out, in, op == MIRROR); break;
        case RESIZE: resize(out, in, a, spare, numbers); break;
        case WARP: warp(out, in, a, numbers); break;
        case TONE: tone(out, in.bytes, n, a); break;
        case BRIGHTNESS: blend_with_level(out, 0, in.bytes, n, (float)a[0]); break;
        case SATURATION: saturate(out, in.bytes, n, (float)a[0]); break;
        case CONTRAST: contrast(out, in.bytes, n, (float)a[0], numbers); break;
        case SHARPNESS: sharpen(out, in, (float)a[0]); break;
        case HUE: turn_hue(out, in.bytes, n, (int)a[0]); break;
        case AUTOCONTRAST:
        case EQUALIZE: spread(out, in.bytes, n, op, (Histogram *)numbers); break;
        case BLUR: blur(out, in, a, (float *)spare, (float *)numbers); break;
        case PAINT: paint(out, in, a); break;
        case SUM_START: EACH(i, 3 * n) aside[i] = in.bytes[i], sum[i] = 0; /* fall through */
        case SUM_ADD:
            EACH(i, 3 * n) sum[i] += (float)a[0] * in.bytes[i];
            out = aside;
            break;
        case SUM_END: EACH(i, 3 * n) out[i] = clamped((int)sum[i]);
        }
        __syncthreads();
        in.bytes = out;
        if (op == PLACE || op == RESIZE) in.height = (int)a[0], in.width = (int)a[1];
    }
    return in.bytes;
}

/* Makes the batch's image `number`, whose instructions start at line `first` of the run. */
TOGETHER void make_image(int number, int first, u8 *workspace, const Job &job) {
    double *lines = (double *)(workspace + job.layout.lines);
    for (int k = 0; k <= job.paired; k++) {
        const double *given = job.columns + first + k;
        EACH(i, job.line_width)
            lines[k * job.line_width + i] = given[(long long)i * job.line_count];
    }
    __syncthreads();

    Unconverted own = {nullptr, lines + job.paired * job.line_width};
    int mixing = job.byte_slots;
    while (mixing < job.slots && (int)own.line[job.slot_starts[mixing]] < MIXUP) mixing++;

    /* The partner's bytes come first, if they are needed. One loop keeps the code small. */
    u8 *kept = workspace + job.layout.partner;
    for (int k = mixing < job.slots ? 0 : job.paired;; k++) {
        own.bytes = make_bytes(lines + k * job.line_width, job.rows[first + k], workspace, job);
        if (k == job.paired) break;
        EACH(i, 3 * job.height * job.width) kept[i] = own.bytes[i];
        __syncthreads();
    }
    if (job.type == FLOAT64)
        write_values<double>(number, own, {kept, lines}, mixing, job);
    else
        write_values<float>(number, own, {kept, lines}, mixing, job);
    __syncthreads(); /* The block's next image has the same workspace. */
}

/* The bounds keep the registers few enough for four blocks at a time on each multiprocessor. */
extern "C" __global__ void __launch_bounds__(256, 4) render(const Job job) {
    u8 *workspace =
        job.scratch ? job.scratch + (long long)blockIdx.x * job.layout.size : (u8 *)shared_memory;
    for (int number = blockIdx.x; number < job.count; number += gridDim.x) {
        const long long in_run = job.start + number, words = job.label_words;
        EACH(i, words) job.out_labels[number * words + i] = job.labels[in_run * words + i];
        if (threadIdx.x == 0) job.out_ids[number] = job.ids[in_run];

        if ((in_run << job.paired) < job.line_count)
            make_image(number, (int)in_run << job.paired, workspace, job);
        else if (job.type == FLOAT64)
            write_padding<double>(number, job);
        else
            write_padding<float>(number, job);
    }
}

/* Executes a job's instructions, one image after another. reference/ defines the result.
 *
 * A CIFAR image stays in the L1 cache from its source to its output. This code has no threads and
 * no global state. Each target defines TARGET, NAME and USES_AVX2, and then includes this file. */
#include "box_blur.h"
#include "colour.h"
#include "draws.h"
#include "enlarge.h"
#include "image_program.h"
#include "sources.h"
#include "floats.h"
#include "warp.h"

/* Returns the image after the program's first `count` instructions. */
static ChwImage render_uint8(const Job *job, const ImageProgram *p, int count, CpuWorkspace *w) {
    ChwImage in = source_image(job, p->index, w);
    for (const Instruction *it = p->list; it < p->list + count; it++) {
        if (it->op == RESIZE) in = in_workspace(in, w);
        u8 *out = w->images[in.data == w->images[0]];
        switch ((int)it->op) {
#define EXECUTE(OP, function)                                                                      \
    case OP: function(out, in, it->a, w); break;
            EACH_UINT8_OP(EXECUTE)
            EACH_CPU_ONLY_OP(EXECUTE)
        }
        in.data = out;
        if (HAS_SIZE(it->op)) in.height = (int)it->a[0], in.width = (int)it->a[1];
    }
    return in;
}

/* Applies the float instructions from `first` up to `end` to an image in this format. */
static void apply_float_ops(char *values, const ImageProgram *p, int first, int end,
                            const OutputFormat *format, const KernelConfig *config) {
    for (const Instruction *it = p->list + first; it < p->list + end; it++)
        if (it->op == ERASE)
            erase(values, it->a, format);
        else if (it->op == NOISE)
            noise((float *)values, it->a, format, config->quantiles);
        else
            normalize((float *)values, it->a, format);
}

/* Renders the image up to any mixing: in the output's dtype if `is_output`, and else in float32. */
static void render_unmixed(char *out, int is_output, const Job *job, const ImageProgram *p,
                           CpuWorkspace *w) {
    const OutputFormat *format = is_output ? &job->config->format : &job->config->floats;
    const int streams = is_output && job->streams, others = p->count - p->uint8_count;
    const Destination to = {out, format, w->next, streams && !others};

    /* A single ERASE, or else the last uint8 instruction, can be fused with the conversion. */
    const Instruction *end = p->list + p->uint8_count;
    const int erases = streams && others == 1;
    if (p->uint8_count && can_enlarge(end - 1, format))
        enlarge(&to, render_uint8(job, p, p->uint8_count - 1, w), end[-1].a, w);
    else if (erases || p->uint8_count != 1 || p->list->op != CROP_PAD ||
             !FAST(crop, &to, source_image(job, p->index, w), p->list->a)) {
        const u8 *bytes = render_uint8(job, p, p->uint8_count, w).data;
        if (erases && FAST(convert_and_erase, &to, bytes, end->a, w)) return;
        convert(&to, bytes);
    }
    apply_float_ops(out, p, p->uint8_count, p->mix, format, job->config);
}

/* Returns whether the image has to go through float32 before it is written to the output. */
static int needs_float32(const ImageProgram *p) {
    for (int k = p->uint8_count; k < p->count; k++)
        if (p->list[k].op != ERASE) return 1;
    return 0;
}

static JobStatus render_image(char *out, const Job *job, ptrdiff_t sample, CpuWorkspace *w) {
    const KernelConfig *config = job->config;
    UnmixedImage *own = &w->unmixed[!w->previous], *previous = &w->unmixed[w->previous];
    const ImageProgram *p = &own->program;
    if (!get_program(&own->program, job, sample, w)) return OUT_OF_RANGE;
    w->has_instructions = p->count > 0;
    const int mixes = p->mix < p->count;
    if (mixes && !get_program(&w->partner, job, sample - 1, w)) return OUT_OF_RANGE;
    const ImageProgram *other = mixes ? &w->partner : p;
    if (!reserve(w, imax(p->height, other->height), imax(p->width, other->width)))
        return OUT_OF_MEMORY;
    const ptrdiff_t after = sample + 1 + job->paired;
    w->next = after < job->sample_count ? image_address(&job->sources, job->indices[after]) : NULL;

    if (job->keeps_floats) {
        if (p->uint8_count) return OUT_OF_RANGE;
        copy_floats((float *)out, &job->sources, config->format.channels_last);
        return apply_float_ops(out, p, 0, p->count, &config->format, config), DONE;
    }
    if (job->has_float_source && !quantize_source(&job->sources, w)) return FELL_BACK;
    if (job->pillow_output.rows)
        return write_pillow(job->pillow_output, render_uint8(job, p, p->count, w).data, w), DONE;
    if (!needs_float32(p)) return render_unmixed(out, 1, job, p, w), DONE;
    float *values = own->values;
    render_unmixed((char *)values, 0, job, p, w);
    if (mixes) {
        if (!same_before_mixing(other, &previous->program))
            render_unmixed((char *)previous->values, 0, job, other, w);
        mix(values = w->mixed, own->values, previous->values, &p->list[p->mix], &config->floats);
        apply_float_ops((char *)values, p, p->mix + 1, p->count, &config->floats, config);
        w->previous = !w->previous;
    }
    store(&(Destination){out, &config->format, NULL, job->streams}, values);
    return DONE;
}

static JobStatus render(const Job *job, CpuWorkspace *w) {
    const OutputFormat *format = &job->config->format;
    const size_t size = 3 * (size_t)format->height * format->width * format->size;
    w->failed = 0, w->unmixed[w->previous].program.index = -1;
    ptrdiff_t sample = 0;
    JobStatus status = job->instructions ? DONE : begin_draws(job, w);
    for (const OutputArray *out = job->outputs; out < job->outputs + job->output_count; out++)
        for (ptrdiff_t k = 0; k < out->count && status == DONE; k++, sample += 1 + job->paired) {
            if (!job->instructions && !(sample & (w->lanes - 1)))
                status = draw_block(w->drawn, job, sample, w);
            if (status == DONE)
                status = render_image(out->start + k * size, job, sample + job->paired, w);
        }
    if (job->streams) (void)FAST(finish_streaming, );
    return w->failed ? OUT_OF_MEMORY : status;
}

static JobStatus blend_images(const Job *job, CpuWorkspace *w) {
    const PillowImage out = job->pillow_output;
    if (!reserve(w, out.height, out.width)) return OUT_OF_MEMORY;
    const ChwImage base = read_pillow(w->saved, job->blend_base, w);
    blend(w->images[1], base.data, pixel_count(base), source_image(job, 0, w), job->blend_factor);
    write_pillow(out, w->images[1], w);
    return DONE;
}

const CpuTarget TARGET = {NAME, draw, render, blend_images};

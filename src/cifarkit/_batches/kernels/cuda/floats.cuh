/* Converts uint8 to the output's dtype. One thread takes a pixel through all float operations, so
 * those need no memory and no barrier. `Real` is double for FLOAT64, and otherwise float. */
#pragma once
#include "colour.cuh"
#include "job.cuh"

/* A uint8 image, with its remaining float instructions. `mixing` is `end` if it is not mixed. */
struct PendingImage {
    const u8 *data;
    const Instruction *first, *mixing, *end;
};

PIXEL PendingImage pending_image(const Instruction *instructions, const CudaJob &job) {
    const Instruction *first = instructions, *end = instructions + job.max_instructions;
    while (first < end && OPERAND_OF((int)first->op) < ON_FLOATS) first++;
    const Instruction *mixing = first;
    while (mixing < end && OPERAND_OF((int)mixing->op) != ON_PAIR) mixing++;
    return {nullptr, first, mixing, end};
}

/* Applies the instructions from `it` up to `end` to pixel i. */
template <typename Real>
PIXEL void apply_float_ops(Real *pixel, int i, const Instruction *it, const Instruction *end,
                           const CudaJob &job) {
    for (; it < end; it++) {
        const double *a = it->a;
        const int op = (int)it->op;
        if (op == NORMALIZE)
            for (int c = 0; c < 3; c++) pixel[c] = (pixel[c] - (Real)a[c]) / (Real)a[3 + c];
        else if ((op == ERASE || op == NOISE) && is_in_box(box_at(a), i / job.width, i % job.width))
            for (int c = 0; c < 3; c++) {
                const int at = c * job.height * job.width + i;
                pixel[c] = op == ERASE ? (Real)a[4 + c] : job.quantiles[noise_index((u64)a[4], at)];
            }
    }
}

/* Computes the floats of pixel i, up to any mixing. */
template <typename Real>
PIXEL void convert(Real *pixel, int i, PendingImage image, const CudaJob &job) {
    const Real *table = (const Real *)job.table;
    for (int c = 0; c < 3; c++)
        pixel[c] = table[c * 256 + image.data[c * job.height * job.width + i]];
    apply_float_ops(pixel, i, image.first, image.mixing, job);
}

template <typename Real>
PIXEL void mix(Real *pixel, const Real *partner, int i, const Instruction *it, const CudaJob &job) {
    const double *a = it->a;
    if (it->op == MIXUP)
        for (int c = 0; c < 3; c++)
            pixel[c] = partner[c] * (Real)(1 - a[0]) + pixel[c] * (Real)a[0];
    else if (is_in_box(box_at(a + 1), i / job.width, i % job.width))
        for (int c = 0; c < 3; c++) pixel[c] = partner[c];
}

/* Rounds pixel i of the batch's image `number` to the output's type, and writes it. */
template <typename Real>
PIXEL void store(const Real *pixel, int i, int number, const CudaJob &job) {
    const int n = job.height * job.width;
    for (int c = 0; c < 3; c++) {
        const long long at = 3ll * n * number + (job.channels_last ? 3 * i + c : c * n + i);
        switch (job.type) {
        case UINT8: ((u8 *)job.out_images)[at] = (u8)pixel[c]; break;
        case FLOAT16: ((u16 *)job.out_images)[at] = as_float16((float)pixel[c]); break;
        case BFLOAT16: ((u16 *)job.out_images)[at] = as_bfloat16((float)pixel[c]); break;
        default: ((Real *)job.out_images)[at] = pixel[c];
        }
    }
}

/* Writes the batch's image `number`. */
template <typename Real>
BLOCK_WIDE void write_image(int number, PendingImage own, PendingImage partner,
                            const CudaJob &job) {
    EACH(i, job.height * job.width) {
        Real pixel[3], other[3];
        convert(pixel, i, own, job);
        if (own.mixing < own.end) {
            convert(other, i, partner, job);
            mix(pixel, other, i, own.mixing, job);
            apply_float_ops(pixel, i, own.mixing + 1, own.end, job);
        }
        store(pixel, i, number, job);
    }
}

template <typename Real> BLOCK_WIDE void write_padding(int number, const CudaJob &job) {
    const Real pixel[] = {(Real)job.padding[0], (Real)job.padding[1], (Real)job.padding[2]};
    EACH(i, job.height * job.width) store(pixel, i, number, job);
}

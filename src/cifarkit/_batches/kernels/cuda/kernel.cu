/* Executes a batch's instructions on a GPU. reference/ defines the result.
 *
 * One block of threads makes one image, from the dataset's uint8 to the output's layout and dtype.
 * The instructions are not validated: only cifarkit's transforms write them, and job.py sizes the
 * workspace from them. */
#include "geometry.cuh"
#include "floats.cuh"

extern __shared__ double shared_memory[];

/* Returns a sample's image after its uint8 instructions. */
BLOCK_WIDE const u8 *render_uint8(const Instruction *instructions, long long index, u8 *memory,
                                  const CudaJob &job) {
    const WorkspaceLayout &at = job.layout;
    const BlockWorkspace w = {memory + at.temp, memory + at.saved, (int *)(memory + at.tables),
                              (float *)(memory + at.sum)};
    ChwImage in = {job.images + index * 3 * SIDE * SIDE, SIDE, SIDE};
    for (const Instruction *it = instructions; it < instructions + job.max_instructions; it++) {
        u8 *out = memory + (in.data == memory + at.first ? at.second : at.first);
        switch ((int)it->op) {
#define EXECUTE(OP, function)                                                                      \
    case OP: function(out, in, it->a, w); break;
            EACH_UINT8_OP(EXECUTE)
        default: continue;
        }
        __syncthreads();
        in.data = out;
        if (HAS_SIZE((int)it->op)) in.height = (int)it->a[0], in.width = (int)it->a[1];
    }
    return in.data;
}

/* Makes the batch's image `number`, from the chunk's sample `first`, and the next if paired. */
BLOCK_WIDE void render_image(int number, int first, u8 *workspace, const CudaJob &job) {
    double *copy = (double *)(workspace + job.layout.program);
    const double *given = job.instructions + (long long)first * job.max_instructions * WIDTH;
    EACH(i, job.max_instructions * WIDTH << job.paired) copy[i] = given[i];
    __syncthreads();

    const Instruction *instructions = (const Instruction *)copy;
    PendingImage own = pending_image(instructions + job.paired * job.max_instructions, job);
    PendingImage partner = pending_image(instructions, job);

    /* The partner is rendered first, if it is needed. One loop for both keeps the code small. */
    u8 *kept = workspace + job.layout.partner;
    for (int k = own.mixing < own.end ? 0 : job.paired;; k++) {
        own.data = render_uint8(instructions + k * job.max_instructions, job.indices[first + k],
                                workspace, job);
        if (k == job.paired) break;
        EACH(i, 3 * job.height * job.width) kept[i] = own.data[i];
        __syncthreads();
    }
    partner.data = kept;
    if (job.type == FLOAT64)
        write_image<double>(number, own, partner, job);
    else
        write_image<float>(number, own, partner, job);
    __syncthreads(); /* The block's next image has the same workspace. */
}

/* The bounds keep the registers few enough for four blocks at a time on each multiprocessor. */
extern "C" __global__ void __launch_bounds__(256, 4) render(const CudaJob job) {
    u8 *workspace =
        job.scratch ? job.scratch + (long long)blockIdx.x * job.layout.size : (u8 *)shared_memory;
    for (int number = blockIdx.x; number < job.count; number += gridDim.x) {
        const long long in_chunk = job.start + number, words = job.label_words;
        EACH(i, words) job.out_labels[number * words + i] = job.labels[in_chunk * words + i];
        if (threadIdx.x == 0) job.out_ids[number] = job.ids[in_chunk];

        if ((in_chunk << job.paired) < job.sample_count)
            render_image(number, (int)in_chunk << job.paired, workspace, job);
        else if (job.type == FLOAT64)
            write_padding<double>(number, job);
        else
            write_padding<float>(number, job);
    }
}

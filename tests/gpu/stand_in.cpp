/* The GPU's kernel, compiled for the CPU, behind the few functions of CUDA's driver that it needs.
 *
 * Each thread of a block is a real thread, and __syncthreads is a real barrier. Two blocks run at
 * a time, and each finds rubbish in shared memory of exactly the size that was asked for.
 */
#include <atomic>
#include <barrier>
#include <cstring>
#include <map>
#include <string>
#include <thread>
#include <vector>

struct Index {
    unsigned x;
};
static thread_local Index threadIdx, blockIdx, blockDim, gridDim;
static thread_local std::barrier<> *block_barrier;

static void __syncthreads() { block_barrier->arrive_and_wait(); }

/* These order nothing else, as on a GPU, so that they hide no race from ThreadSanitizer. */
template <typename Change> static void atomically(int *place, Change change) {
    std::atomic_ref<int> number(*place);
    int old = number.load(std::memory_order_relaxed);
    while (!number.compare_exchange_weak(old, change(old), std::memory_order_relaxed)) {
    }
}
static void atomicAdd(int *place, int x) {
    atomically(place, [=](int old) { return old + x; });
}
static void atomicMin(int *place, int x) {
    atomically(place, [=](int old) { return std::min(old, x); });
}
static void atomicMax(int *place, int x) {
    atomically(place, [=](int old) { return std::max(old, x); });
}

#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ thread_local
#define shared_memory (*block_memory)
#include "kernel.cu"
thread_local double (*block_memory)[];

/* Runs every second block, from `first` on. */
static void run_blocks(const CudaJob &job, unsigned first, unsigned blocks, unsigned threads,
                       unsigned shared_bytes) {
    std::vector<char> memory(shared_bytes);
    std::barrier<> inside(threads), between(threads);
    std::vector<std::jthread> team;
    for (unsigned thread = 0; thread < threads; thread++)
        team.emplace_back([&, thread] {
            threadIdx = {thread}, blockDim = {threads}, gridDim = {blocks};
            block_barrier = &inside, block_memory = (double (*)[])memory.data();
            for (blockIdx.x = first; blockIdx.x < blocks; blockIdx.x += 2) {
                if (thread == 0) std::fill(memory.begin(), memory.end(), 0x5A);
                between.arrive_and_wait();
                render(job);
                between.arrive_and_wait();
            }
        });
}

extern "C" void run_grid(const CudaJob *job, unsigned blocks, unsigned threads, unsigned shared_bytes) {
    std::jthread other(run_blocks, *job, 1, blocks, threads, shared_bytes);
    run_blocks(*job, 0, blocks, threads, shared_bytes);
}

/* ---- The driver. GPU k has context 100 + k, module 200 + k and function 300 + k. ---- */

enum { SUCCESS, INVALID_VALUE, INVALID_IMAGE = 200, INVALID_CONTEXT, INVALID_HANDLE = 400 };

static thread_local std::vector<size_t> contexts;
extern "C" size_t current_context() { return contexts.empty() ? 0 : contexts.back(); }
size_t last_stream;

static int init(unsigned flags) { return flags ? INVALID_VALUE : SUCCESS; }
static int get_device(int *device, int index) { return *device = index, SUCCESS; }
static int retain(size_t *context, int device) { return *context = 100 + device, SUCCESS; }
static int push(size_t context) { return contexts.push_back(context), SUCCESS; }
static int pop(size_t *context) { return *context = contexts.back(), contexts.pop_back(), SUCCESS; }

static int load(size_t *module, const char *image) {
    if (!current_context()) return INVALID_CONTEXT;
    *module = current_context() + 100;
    return strncmp(image, "\177ELF", 4) ? INVALID_IMAGE : SUCCESS;
}

static int get_function(size_t *function, size_t module, const char *name) {
    *function = module + 100;
    return strcmp(name, "render") ? INVALID_VALUE : SUCCESS;
}

static int launch(size_t function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                  unsigned threads, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                  size_t stream, void **arguments, void **extra) {
    if (function != current_context() + 200) return INVALID_HANDLE;
    if (!blocks || grid_y * grid_z * block_y * block_z != 1 || threads > 256 || extra)
        return INVALID_VALUE;
    last_stream = stream;
    run_grid((const CudaJob *)arguments[0], blocks, threads, shared_bytes);
    return SUCCESS;
}

extern "C" int cuGetProcAddress_v2(const char *name, void **found, int, unsigned long long, int *) {
    static std::map<std::string, void *> functions = {
        {"cuInit", (void *)init},
        {"cuDeviceGet", (void *)get_device},
        {"cuDevicePrimaryCtxRetain", (void *)retain},
        {"cuCtxPushCurrent", (void *)push},
        {"cuCtxPopCurrent", (void *)pop},
        {"cuModuleLoadData", (void *)load},
        {"cuModuleGetFunction", (void *)get_function},
        {"cuLaunchKernel", (void *)launch},
    };
    *found = functions[name];
    return SUCCESS;
}

/* Runs a draw program. reference/draws.py and `ScalarOp` define the result.
 *
 * Dispatching a statement takes several times as long as computing it. So a block of samples runs
 * through the program together, each in its own lane, as threads do in a GPU's warp. */
#pragma once
#include <math.h>

#include "mt19937.h"
#include "workspace.h"

static const u64 GOLDEN = 0x9E3779B97F4A7C15;

/* SplitMix64's finaliser. */
static inline u64 splitmix64(u64 x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
}

static inline u64 word_at(Register key, Register place) {
    return splitmix64(key.word + (place.word + 1) * GOLDEN);
}

/* Unlike a cast, this is defined for every number. */
static inline int64_t to_int64(double x) { return fabs(x) < 0x1p62 ? (int64_t)x : -1; }

/* As in Python, the result has the sign of b. */
static inline double remainder_of(double a, double b) {
    const u32 x = (u32)to_int64(a), y = (u32)to_int64(b);
    if (x == a && y == b && y) return x % y;
    const double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline double where(double condition, double a, double b) { return condition != 0 ? a : b; }

static inline int exponent_of(double x) {
    int exponent;
    return frexp(x, &exponent), exponent;
}

/* A jump can send lanes to different statements. Only those at the earliest statement are active,
 * so that they catch up with the rest. */
typedef struct {
    int count, active_count;
    int32_t next[MAX_LANES]; /* each lane's next statement */
    int32_t at, stop;        /* the active lanes' statement, and the next at which others wait */
    u8 active[MAX_LANES];
} Lanes;

static inline void regroup(Lanes *lanes, int32_t end) {
    int32_t at = end, stop = end;
    int count = 0;
    for (int i = 0; i < lanes->count; i++) at = imin(at, lanes->next[i]);
    for (int i = 0; i < lanes->count; i++)
        stop = imin(stop, lanes->next[i] > at ? lanes->next[i] : end);
    for (int i = 0; i < lanes->count; i++)
        lanes->active[count] = (u8)i, count += lanes->next[i] == at;
    lanes->at = at, lanes->stop = stop, lanes->active_count = count;
}

#define EACH_LANE(body)                                                                            \
    for (int k = 0; k < active_count; k++) {                                                       \
        const int i = width > 1 ? lanes.active[k] : 0;                                             \
        body;                                                                                      \
    }                                                                                              \
    break
#define A a[i].number
#define B b[i].number
#define SET(value) EACH_LANE(to[i].number = (value))

/* Like SET, but computes all lanes with SIMD unless few are active. That is harmless: a lane that
 * has left a loop keeps its counter and its random numbers, so it gets the same results again. */
#define COMPUTE(value)                                                                             \
    if (width > 1 && 5 * active_count > count && to != a) {                                        \
        for (int i = 0; i < count; i++) to[i].number = (value);                                    \
        break;                                                                                     \
    }                                                                                              \
    SET(value)

/* Runs the statements from `first` up to `end` in `count` of the registers' `width` lanes. Each
 * lane writes up to `max_instructions` instructions to `out`, which must start as zeros. */
SPECIALIZED JobStatus execute_with(const Job *job, CpuWorkspace *w, int width, int count,
                                   int32_t first, int32_t end, Instruction *out,
                                   ptrdiff_t max_instructions) {
    const Program *program = &job->config->program;
    Mt19937 *rng = job->rng;
    Register *r = w->registers;
    Lanes lanes;
    int emitted[MAX_LANES], is_wrong = 0, falls_back = 0;
    lanes.count = width > 1 ? count : 1;
    for (int i = 0; i < lanes.count; i++) lanes.next[i] = first, emitted[i] = 0;
    while (regroup(&lanes, end), lanes.at < end) {
        const int active_count = width > 1 ? lanes.active_count : 1;
        const Statement *it = program->statements + lanes.at,
                        *stop = program->statements + lanes.stop;
        for (; it < stop && it->op != JUMP_UNLESS; it++) {
            const Register *a = r + it->a * width, *b = r + it->b * width, *c = r + it->c * width;
            Register *to = r + (it->op == EMIT ? 0 : it->to * width);
            switch (it->op) {
            case ADD: COMPUTE(A + B);
            case SUBTRACT: COMPUTE(A - B);
            case MULTIPLY: COMPUTE(A * B);
            case DIVIDE: COMPUTE(A / B);
            case REMAINDER: SET(remainder_of(A, B));
            case MINIMUM: COMPUTE(A < B ? A : B);
            case MAXIMUM: COMPUTE(A > B ? A : B);
            case LESS: COMPUTE(A < B ? 1.0 : 0.0);
            case AT_MOST: COMPUTE(A <= B ? 1.0 : 0.0);
            case EQUAL: COMPUTE(A == B ? 1.0 : 0.0);
            case WHERE: COMPUTE(where(A, B, c[i].number));
            case FLOOR: COMPUTE(floor(A));
            case TRUNC: COMPUTE(trunc(A));
            case RINT: COMPUTE(rint(A));
            case SQRT: COMPUTE(sqrt(A));
            case TO_FLOAT32: COMPUTE((float)A);
            case LDEXP: SET(ldexp(A, (int)to_int64(B)));
            case EXPONENT: SET(exponent_of(A));
            case AS_WORD: EACH_LANE(to[i].word = (u64)to_int64(A));
            case IS_ODD: SET((int)(a[i].word & 1));
            case ABSORB: EACH_LANE(to[i].word = splitmix64((a[i].word ^ b[i].word) + GOLDEN));
            case BELOW: SET((u32)((word_at(a[i], b[i]) >> 32) * (u64)to_int64(c[i].number) >> 32));
            case BITS: SET((double)(int64_t)(word_at(a[i], b[i]) >> 11));
            case LOOK_UP:
                SET((u64)to_int64(A + B) < (u64)program->table_length
                        ? program->table[to_int64(A + B)]
                        : (is_wrong = 1));
            case EMIT: {
                const int32_t *from = program->emissions + it->to * WIDTH;
                const Register *numbers[WIDTH];
                for (int n = 0; n < WIDTH; n++) numbers[n] = r + from[n] * width;
                EACH_LANE({
                    if (emitted[i] == max_instructions) return OUT_OF_RANGE;
                    Instruction *new = out + i *max_instructions + emitted[i];
                    for (int n = 1; n < WIDTH; n++) new->a[n - 1] = numbers[n][i].number;
                    emitted[i] += (new->op = numbers[0][i].number) != SKIP;
                });
            }
            case FALL_BACK_IF: EACH_LANE(falls_back |= A != 0);
            default: /* NEXT_WORD or APPLY. With torch's RNG there is only one lane. */
                if (!rng) return OUT_OF_RANGE;
                to->number = it->op == NEXT_WORD
                                 ? next_word(rng, w)
                                 : rng->apply(rng->functions, to_int64(b->number), a->number);
                if (isnan(to->number)) return FELL_BACK;
            }
        }
        const int32_t at = (int32_t)(it - program->statements);
        for (int k = 0; k < active_count; k++) {
            const int i = lanes.active[k];
            const int32_t ways[] = {at + (it < stop), it < stop ? it->to : at};
            lanes.next[i] = ways[it < stop && r[it->a * width + i].number == 0];
        }
    }
    return is_wrong ? OUT_OF_RANGE : falls_back ? FELL_BACK : DONE;
}

#undef A
#undef B

static JobStatus execute(const Job *job, CpuWorkspace *w, int count, int first, int end,
                         Instruction *out, ptrdiff_t max_instructions) {
    if (w->lanes == 1) return execute_with(job, w, 1, 1, first, end, out, max_instructions);
    return execute_with(job, w, imax(w->lanes, 2), count, first, end, out, max_instructions);
}

/* Runs the statements that depend on no image. */
static JobStatus begin_draws(const Job *job, CpuWorkspace *w) {
    const Program *program = &job->config->program;
    const int is_huge = program->register_count > 4096, is_alone = job->sample_count == 1;
    if (!set_lanes(w, program, is_alone || job->rng ? 1 : is_huge ? 2 : MAX_LANES))
        return OUT_OF_MEMORY;
    for (int i = 0; i < w->lanes; i++) {
        w->registers[INPUT_SEED * w->lanes + i].word = job->seed;
        w->registers[INPUT_EPOCH * w->lanes + i].word = job->epoch;
    }
    return execute(job, w, w->lanes, 0, program->start, NULL, 0);
}

/* Draws the instructions of the block of samples that starts at `first`. */
static JobStatus draw_block(Instruction *out, const Job *job, ptrdiff_t first, CpuWorkspace *w) {
    const Program *program = &job->config->program;
    const int count =
        job->sample_count - first < w->lanes ? (int)(job->sample_count - first) : w->lanes;
    for (ptrdiff_t k = 0; k < job->input_count; k++)
        for (int i = 0; i < count; i++)
            w->registers[(INPUT_PLACE + k) * w->lanes + i].word =
                job->inputs[(first + i) * job->input_count + k];
    memset(out, 0, (size_t)(count * program->max_instructions) * sizeof *out);
    return execute(job, w, count, program->start, program->statement_count, out,
                   program->max_instructions);
}

static JobStatus draw(const Job *job, CpuWorkspace *w) {
    if (job->max_instructions != job->config->program.max_instructions) return OUT_OF_RANGE;
    JobStatus status = begin_draws(job, w);
    for (ptrdiff_t sample = 0; sample < job->sample_count && status == DONE; sample += w->lanes) {
        status = draw_block(job->instructions + sample * job->max_instructions, job, sample, w);
        if (job->rng && status == DONE)
            job->rng->drawn_samples++, job->rng->used_by_samples = job->rng->used;
    }
    return status;
}

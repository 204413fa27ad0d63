/* Executes a draw program. reference/draws.py and `ScalarOp` define the result.
 *
 * Choosing a statement's code takes several times as long as running it. So a block of images go
 * through the program side by side, each in a lane of its own.
 */
#pragma once
#include <math.h>

#include "twister.h"
#include "workspace.h"

static const u64 GOLDEN = 0x9E3779B97F4A7C15;

/* SplitMix64's finaliser. */
static inline u64 mixed(u64 x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
}

static inline u64 word_at(Register key, Register place) {
    return mixed(key.word + (place.word + 1) * GOLDEN);
}

/* Unlike a cast, this is defined for every number. */
static inline int64_t whole(double x) { return fabs(x) < 0x1p62 ? (int64_t)x : -1; }

/* As in Python, the result has the sign of b. */
static inline double remainder_of(double a, double b) {
    const u32 x = (u32)whole(a), y = (u32)whole(b);
    if (x == a && y == b && y) return x % y;
    const double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline double either(double condition, double a, double b) { return condition != 0 ? a : b; }

static inline int exponent_of(double x) {
    int exponent;
    return frexp(x, &exponent), exponent;
}

/* The lanes that are the least far go on, so that those that a jump has parted meet again. */
typedef struct {
    int count, active_count;
    int32_t next[MOST_LANES]; /* each one's next statement */
    int32_t at, stop;         /* that of the active ones, and the next at which others wait */
    u8 active[MOST_LANES];
} Lanes;

static inline void regroup(Lanes *lanes, int32_t end) {
    int32_t at = end, stop = end;
    int count = 0;
    for (int i = 0; i < lanes->count; i++) at = least(at, lanes->next[i]);
    for (int i = 0; i < lanes->count; i++)
        stop = least(stop, lanes->next[i] > at ? lanes->next[i] : end);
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

/* Vectors make it quicker to compute every lane, unless few are active. That does no harm: a lane
 * that has left a loop gets the same results again, since its count and its draws stay. */
#define COMPUTE(value)                                                                             \
    if (width > 1 && 5 * active_count > count && to != a) {                                        \
        for (int i = 0; i < count; i++) to[i].number = (value);                                    \
        break;                                                                                     \
    }                                                                                              \
    SET(value)

/* Runs the statements from `first` up to `end` in `count` lanes, of registers that have `width`.
 * Each lane gets `longest` instructions of `out`, which has to be zeros. */
SPECIALIZED Status execute_with(const Job *job, Workspace *w, int width, int count, int32_t first,
                                int32_t end, Instruction *out, ptrdiff_t longest) {
    const Program *program = &job->recipe->program;
    Twister *twister = job->twister;
    Register *r = w->registers;
    Lanes lanes;
    int emitted[MOST_LANES], is_wrong = 0, gives_up = 0;
    lanes.count = width > 1 ? count : 1;
    for (int i = 0; i < lanes.count; i++) lanes.next[i] = first, emitted[i] = 0;
    while (regroup(&lanes, end), lanes.at < end) {
        const int active_count = width > 1 ? lanes.active_count : 1;
        const Statement *it = program->statements + lanes.at,
                        *stop = program->statements + lanes.stop;
        for (; it < stop && it->verb != JUMP_UNLESS; it++) {
            const Register *a = r + it->a * width, *b = r + it->b * width, *c = r + it->c * width;
            Register *to = r + (it->verb == EMIT ? 0 : it->to * width);
            switch (it->verb) {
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
            case WHERE: COMPUTE(either(A, B, c[i].number));
            case FLOOR: COMPUTE(floor(A));
            case TRUNC: COMPUTE(trunc(A));
            case RINT: COMPUTE(rint(A));
            case SQRT: COMPUTE(sqrt(A));
            case TO_FLOAT32: COMPUTE((float)A);
            case LDEXP: SET(ldexp(A, (int)whole(B)));
            case EXPONENT: SET(exponent_of(A));
            case AS_WORD: EACH_LANE(to[i].word = (u64)whole(A));
            case IS_ODD: SET((int)(a[i].word & 1));
            case ABSORB: EACH_LANE(to[i].word = mixed((a[i].word ^ b[i].word) + GOLDEN));
            case BELOW: SET((u32)((word_at(a[i], b[i]) >> 32) * (u64)whole(c[i].number) >> 32));
            case BITS: SET((double)(int64_t)(word_at(a[i], b[i]) >> 11));
            case LOOK_UP:
                SET((u64)whole(A + B) < (u64)program->table_length ? program->table[whole(A + B)]
                                                                   : (is_wrong = 1));
            case EMIT: {
                const int32_t *from = program->emissions + it->to * WIDTH;
                const Register *numbers[WIDTH];
                for (int n = 0; n < WIDTH; n++) numbers[n] = r + from[n] * width;
                EACH_LANE({
                    if (emitted[i] == longest) return OUT_OF_RANGE;
                    Instruction *new = out + i *longest + emitted[i];
                    for (int n = 1; n < WIDTH; n++) new->a[n - 1] = numbers[n][i].number;
                    emitted[i] += (new->op = numbers[0][i].number) != SKIP;
                });
            }
            case FALL_BACK_IF: EACH_LANE(gives_up |= A != 0);
            default: /* With a twister there is one lane. */
                if (!twister) return OUT_OF_RANGE;
                to->number = it->verb == NEXT_WORD ? next_word(twister, w)
                             : it->verb == NEXT_NORMAL
                                 ? next_normal(twister, w)
                                 : twister->apply(twister->functions, whole(b->number), a->number);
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
    return is_wrong ? OUT_OF_RANGE : gives_up ? FELL_BACK : DONE;
}

#undef A
#undef B

static Status execute(const Job *job, Workspace *w, int count, int first, int end, Instruction *out,
                      ptrdiff_t longest) {
    if (w->lanes == 1) return execute_with(job, w, 1, 1, first, end, out, longest);
    return execute_with(job, w, most(w->lanes, 2), count, first, end, out, longest);
}

/* Runs the statements that depend on no image. */
static Status begin_draws(const Job *job, Workspace *w) {
    const Program *program = &job->recipe->program;
    const int is_huge = program->register_count > 4096, is_alone = job->line_count == 1;
    if (!set_lanes(w, program, is_alone || job->twister ? 1 : is_huge ? 2 : MOST_LANES))
        return OUT_OF_MEMORY;
    for (int i = 0; i < w->lanes; i++) {
        w->registers[IN_SEED * w->lanes + i].word = job->seed;
        w->registers[IN_EPOCH * w->lanes + i].word = job->epoch;
    }
    return execute(job, w, w->lanes, 0, program->start, NULL, 0);
}

/* Draws the block of lines that starts at `first`. */
static Status draw_block(Instruction *out, const Job *job, ptrdiff_t first, Workspace *w) {
    const Program *program = &job->recipe->program;
    const int count =
        job->line_count - first < w->lanes ? (int)(job->line_count - first) : w->lanes;
    for (ptrdiff_t k = 0; k < job->input_count; k++)
        for (int i = 0; i < count; i++)
            w->registers[(IN_PLACE + k) * w->lanes + i].word =
                job->inputs[(first + i) * job->input_count + k];
    memset(out, 0, (size_t)(count * program->longest) * sizeof *out);
    return execute(job, w, count, program->start, program->statement_count, out, program->longest);
}

static Status draw(const Job *job, Workspace *w) {
    if (job->longest != job->recipe->program.longest) return OUT_OF_RANGE;
    Status status = begin_draws(job, w);
    for (ptrdiff_t line = 0; line < job->line_count && status == DONE; line += w->lanes)
        status = draw_block(job->instructions + line * job->longest, job, line, w);
    return status;
}

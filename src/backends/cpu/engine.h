/* What the CPU back end's stages share. */
#pragma once

#include "backends/cpu/program/program.h"
#include "backends/state/state.h"
#include "backends/weights/cache.h"
#include "base/queue.h"

/* Enough rows to hide reading the weights, few enough for their activations to stay in L2. */
enum { TW_MAX_ROWS = 256 };

typedef struct tw_cpu_engine {
    tw_backend base;
    const tw_graph *graph;
    const tw_kernels *kernels;
    tw_arena arena;
    tw_program program;
    tw_state_layout state;
    tw_packed packed;
    bool releases_lookups; /* of the tables that stay in the model's files */
    tw_cache_type cache_type;
    tw_queue *queue; /* guards the pool and the two memories */
    tw_pool *pool;
    tw_pages step_memory;
    tw_pages thread_memory; /* serves row operators, products and attention in turn */
    size_t thread_size;     /* bytes */
    float *span_results;    /* in the step's memory, for attention that is split by spans */
} tw_cpu_engine;

/* Rows going through the stages. */
typedef struct tw_pass {
    const tw_cpu_engine *engine;
    const tw_row *rows;
    size_t row_count;
    size_t step_rows; /* those that the step's memory is laid out for */
    const tw_stage *stage;
} tw_pass;

static inline void *tw_thread_memory(const tw_cpu_engine *engine, size_t thread) {
    return engine->thread_memory.data + thread * engine->thread_size;
}

static inline void *tw_resolve(const tw_pass *pass, const tw_place *place, size_t row,
                               size_t thread) {
    if (place->stride)
        return (tw_value *)pass->engine->step_memory.data + place->start * pass->step_rows +
               row * place->stride + place->offset;
    if (place->constant) return (void *)(place->constant + place->offset);
    return (tw_value *)tw_thread_memory(pass->engine, thread) + place->offset;
}

/* False if it was cancelled. The step must have been begun. */
bool tw_run_step(const tw_cpu_engine *engine, const tw_step *step);

void tw_run_rows(const tw_pass *pass);
void tw_run_products(const tw_pass *pass);
void tw_run_adapters(const tw_pass *pass); /* after the products, on their stage */
/* Whether a stage is to be run with its gate, and the rows stage after it without. */
bool tw_takes_gate(const tw_pass *pass, const tw_stage *stage);
void tw_run_gate(const tw_pass *pass);
size_t tw_gate_scratch(size_t rows); /* floats in each thread's memory, the products' included */
void tw_run_attention(const tw_pass *pass);
void tw_run_recurrences(const tw_pass *pass);

/* The rows that one task of a products stage takes. */
typedef struct tw_band {
    size_t first, rows;
} tw_band;

size_t tw_band_rows(const tw_pass *pass, const tw_stage *stage);

static inline tw_band tw_band_at(const tw_pass *pass, size_t band_rows, size_t index) {
    return (tw_band){index * band_rows, tw_min(band_rows, pass->row_count - index * band_rows)};
}

/* Fills in all but the output. Clearing or copying a whole product would slow small models. */
void tw_describe_product(const tw_pass *pass, const tw_product_op *op, size_t panel, tw_band band,
                         size_t thread, tw_product *product);
void tw_multiply(const tw_pass *pass, const tw_product *products, size_t count);
void tw_expect_next_weights(const tw_pass *pass);

static inline bool tw_streams_weights(const tw_program *program) {
    return program->image.resident < program->image.size;
}

/* For the layout of a state; `engine` needs only its cache type. */
tw_planes tw_cache_planes(tw_cache_shape shape, const void *engine);
void tw_write_cache(const tw_cpu_engine *engine, const tw_row *row, uint32_t cache,
                    const float *keys, const float *values);

/* Floats that attention needs in each thread's memory, and in span_results. */
size_t tw_attention_scratch(const tw_cpu_engine *engine);
enum { TW_SPAN_RESULTS = 1 << 20 };

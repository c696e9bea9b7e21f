/* Two products and the gate that joins them, a group of outputs at a time. Their results, which
 * are a step's largest by far, then never leave the core's cache. */
#include "backends/cpu/engine.h"

enum {
    TASK_PANELS = TW_GROUP / TW_PANEL,
    STRIDE = 2 * TW_GROUP + 16, /* floats; an odd number of lines spreads rows over the cache */
};

typedef struct job {
    tw_pass pass;
    const tw_row_op *gate;
    size_t band_rows, groups;
} job;

size_t tw_gate_scratch(size_t rows) {
    return tw_product_scratch(rows) + rows * STRIDE;
}

/* Whole groups that lie together are rounded like one long row. */
static void round_rows(const job *work, size_t group, tw_band band, const float *gated,
                       size_t columns) {
    const tw_cpu_engine *engine = work->pass.engine;
    const tw_row_op *op = work->gate + 1;
    const size_t together = columns == TW_GROUP ? band.rows : 1;
    tw_layout slice = engine->program.image.matrices.items[op->matrix].layout;
    slice.inputs = (uint32_t)(together * columns);
    tw_group *groups = tw_resolve(&work->pass, &engine->program.places.items[op->places + 1], 0, 0);
    groups += group * work->pass.row_count + band.first;
    for (size_t row = 0; row < band.rows; row += together)
        engine->kernels->quantize(&slice, gated + row * TW_GROUP, op->step, groups + row, 1);
}

static void run_task(void *context, size_t index, size_t thread) {
    const job *work = context;
    const tw_pass *pass = &work->pass;
    const tw_program *program = &pass->engine->program;
    const tw_gate gate = pass->stage->gate;
    const tw_band band = tw_band_at(pass, work->band_rows, index / work->groups);
    const size_t group = index % work->groups,
                 columns = tw_min(TW_GROUP, work->gate->runs.length - group * TW_GROUP);
    float *const results =
        (float *)tw_thread_memory(pass->engine, thread) + tw_product_scratch(band.rows);
    tw_product products[2 * TASK_PANELS];
    size_t count = 0;
    for (size_t side = 0; side < 2; side++)
        for (size_t i = 0; i * TW_PANEL < columns; i++) {
            tw_product *product = &products[count++];
            tw_describe_product(pass, &program->products.items[pass->stage->first + side],
                                group * TASK_PANELS + i, band, thread, product);
            product->output = results + (side != gate.product) * TW_GROUP + i * TW_PANEL;
            product->output_stride = STRIDE;
        }
    tw_multiply(pass, products, count);

    const tw_place *output = &program->places.items[work->gate->places + 2];
    const bool rounds = gate.row_ops > 1;
    const tw_runs runs = {(uint32_t)band.rows,
                          (uint32_t)columns,
                          rounds ? TW_GROUP : (int32_t)output->stride,
                          {STRIDE, STRIDE},
                          {1, 1}};
    work->gate->map(&runs, results, results + TW_GROUP,
                    rounds ? results
                           : (float *)tw_resolve(pass, output, band.first, 0) + group * TW_GROUP);
    if (rounds) round_rows(work, group, band, results, columns);
}

static bool has_adapter(const tw_pass *pass) {
    for (size_t row = 0; row < pass->row_count; row++)
        if (pass->rows[row].sequence->tuning.adapter) return true;
    return false;
}

/* For each thread. Tasks are large, and with few rows there is little gain to pay for a wait. */
static size_t least_tasks(size_t rows) {
    return rows < 8 ? 12 : 4;
}

static job job_for(const tw_pass *pass, const tw_stage *stage) {
    const tw_row_op *gate = &pass->engine->program.row_ops.items[stage[1].first];
    return (job){*pass, gate, tw_band_rows(pass, stage), tw_divide_up(gate->runs.length, TW_GROUP)};
}

static size_t count_tasks(job work) {
    return work.groups * tw_divide_up(work.pass.row_count, work.band_rows);
}

bool tw_takes_gate(const tw_pass *pass, const tw_stage *stage) {
    const tw_cpu_engine *engine = pass->engine;
    if (!stage->gate.row_ops || tw_streams_weights(&engine->program) || has_adapter(pass))
        return false;
    const size_t threads = tw_pool_size(engine->pool);
    return threads == 1 ||
           count_tasks(job_for(pass, stage)) >= least_tasks(pass->row_count) * threads;
}

void tw_run_gate(const tw_pass *pass) {
    job work = job_for(pass, pass->stage);
    tw_expect_next_weights(pass);
    tw_pool_run(pass->engine->pool, run_task, &work, count_tasks(work));
}

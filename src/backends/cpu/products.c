/* The products stage. A task is one panel for one band of rows, or several for a row or two. */
#include "backends/cpu/engine.h"

enum { MIN_BAND_ROWS = 48 };

_Static_assert((int)TW_ABREAST <= TW_POOL_STREAMS, "each panel of a task may be a stream");

typedef struct job {
    tw_pass pass; /* a copy, which reaches another core along with the rest */
    size_t band_rows, tasks;
    size_t first_panel, panels; /* among the stage's */
} job;

static const tw_product_op *product_with(const tw_program *program, const tw_stage *stage,
                                         size_t panel) {
    const tw_product_op *ops = program->products.items;
    size_t low = stage->first, high = stage->end;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        *(ops[middle].first_panel <= panel ? &low : &high) = middle;
    }
    return &ops[low];
}

static const uint8_t *find_panel(const tw_cpu_engine *engine, const tw_product_op *op,
                                 size_t panel) {
    const tw_matrix *matrix = &engine->program.image.matrices.items[op->matrix];
    return engine->packed.image + matrix->offset + panel * matrix->panel_size;
}

void tw_describe_product(const tw_pass *pass, const tw_product_op *op, size_t panel, tw_band band,
                         size_t thread, tw_product *product) {
    const tw_cpu_engine *engine = pass->engine;
    const tw_matrix *matrix = &engine->program.image.matrices.items[op->matrix];
    const tw_place *input = &engine->program.places.items[op->places];
    const void *rows = tw_resolve(pass, input, op->rounded ? 0 : band.first, thread);
    product->layout = &matrix->layout;
    product->panel = find_panel(engine, op, panel);
    product->rows = band.rows;
    product->groups = op->rounded ? (const tw_group *)rows + band.first : NULL;
    product->group_stride = pass->row_count;
    product->input = op->rounded ? NULL : rows;
    product->input_stride = input->stride;
    product->may_round = !op->rounded && op->may_round;
    product->columns = tw_min(TW_PANEL, matrix->weight->outputs - panel * TW_PANEL);
    product->scratch = tw_thread_memory(engine, thread);
}

static bool goes_abreast(const tw_pass *pass) {
    return pass->row_count <= TW_ABREAST_ROWS && pass->engine->kernels->products_abreast;
}

static bool can_join(const tw_product *a, const tw_product *b) {
    if (!a->groups && tw_storage_is_integer(a->layout->storage))
        return false; /* bound by widening */
    return a->groups == b->groups && a->input == b->input && a->may_round == b->may_round &&
           (a->layout == b->layout || tw_layouts_are_equal(a->layout, b->layout));
}

void tw_multiply(const tw_pass *pass, const tw_product *products, size_t count) {
    const tw_kernels *kernels = pass->engine->kernels;
    for (size_t first = 0, end = 1; first < count; first = end++) {
        const tw_product *product = &products[first];
        const size_t most = tw_min(count, first + (goes_abreast(pass) ? TW_ABREAST : 1));
        while (end < most && can_join(product, &products[end])) end++;
        if (end - first > 1)
            kernels->products_abreast(product, end - first);
        else
            (product->groups ? kernels->integer_product : kernels->float_product)(product);
    }
}

/* Tasks for each band. A task's panels lie this far apart, so that the next task reads on in each
 * of its streams. */
static size_t count_tasks(const tw_pass *pass, size_t panels) {
    if (!goes_abreast(pass)) return panels;
    const size_t threads = tw_pool_size(pass->engine->pool);
    return tw_min(panels, tw_round_up(tw_divide_up(panels, TW_ABREAST), threads));
}

static void run_task(void *context, size_t index, size_t thread) {
    const job *work = context;
    const tw_pass *pass = &work->pass;
    const tw_program *program = &pass->engine->program;
    const tw_band band = tw_band_at(pass, work->band_rows, index / work->tasks);
    tw_product products[TW_ABREAST];
    size_t count = 0;
    for (size_t i = index % work->tasks; i < work->panels; i += work->tasks) {
        const tw_product_op *op = product_with(program, pass->stage, work->first_panel + i);
        const size_t panel = work->first_panel + i - op->first_panel;
        const tw_place *output = &program->places.items[op->places + 1];
        tw_product *product = &products[count++];
        tw_describe_product(pass, op, panel, band, thread, product);
        product->output = (float *)tw_resolve(pass, output, band.first, thread) + panel * TW_PANEL;
        product->output_stride = output->stride;
    }
    tw_multiply(pass, products, count);
}

/* Threads share out panels, so that the weights are read once. Where those are few or small, or
 * each thread has rows enough to hide reading them, they share out rows: no thread then waits for a
 * last panel, or for rows that another core wrote. */
size_t tw_band_rows(const tw_pass *pass, const tw_stage *stage) {
    enum { ENOUGH_PANELS = 16, SMALL_WEIGHTS = 4 << 20, AMPLE_ROWS = 128 };
    const size_t threads = tw_pool_size(pass->engine->pool);
    if (stage->panels >= ENOUGH_PANELS * threads && stage->weight_size > SMALL_WEIGHTS &&
        pass->row_count < AMPLE_ROWS * threads)
        return pass->row_count;
    return tw_divide_up(pass->row_count,
                        tw_max(1, tw_min(threads, pass->row_count / MIN_BAND_ROWS)));
}

/* Memory would stand idle between two products stages, for a tenth of a small model's step. */
void tw_expect_next_weights(const tw_pass *pass) {
    if (pass->row_count >= MIN_BAND_ROWS) return;
    const tw_cpu_engine *engine = pass->engine;
    const tw_program *program = &engine->program;
    const tw_stage *next = pass->stage;
    do
        next = next + 1 < program->stages.items + program->stages.count ? next + 1
                                                                        : program->stages.items;
    while (next->kind != TW_STAGE_PRODUCTS);
    const bool has_gate = tw_takes_gate(pass, next);
    const size_t tasks = has_gate ? next->panels / 2 : count_tasks(pass, next->panels);
    const size_t end = goes_abreast(pass) ? next->panels : tasks;
    for (size_t thread = 0; thread < tw_pool_size(engine->pool); thread++) {
        tw_bytes streams[TW_ABREAST];
        size_t count = 0;
        for (size_t i = tw_pool_first_task(engine->pool, tasks, thread); i < end; i += tasks) {
            const tw_product_op *op = product_with(program, next, i);
            const uint8_t *start = find_panel(engine, op, i - op->first_panel);
            streams[count++] =
                (tw_bytes){start, program->image.size - (size_t)(start - engine->packed.image)};
        }
        tw_pool_expect(engine->pool, thread, streams, count);
    }
}

static void run_panels(const tw_pass *pass, size_t first, size_t count) {
    job work = {*pass, tw_band_rows(pass, pass->stage), count_tasks(pass, count), first, count};
    tw_pool_run(pass->engine->pool, run_task, &work,
                work.tasks * tw_divide_up(pass->row_count, work.band_rows));
}

/* Takes one product's weights a slice at a time, while the next are read from storage. */
static void stream_product(const tw_pass *pass, const tw_product_op *op) {
    const tw_cpu_engine *engine = pass->engine;
    const tw_image *image = &engine->program.image;
    const tw_matrix *matrix = &image->matrices.items[op->matrix];
    const size_t most = tw_max(TW_SLICE / matrix->panel_size, tw_pool_size(engine->pool));
    for (size_t done = 0; done < matrix->panel_count; done += most) {
        const size_t count = tw_min(most, matrix->panel_count - done);
        const size_t first = matrix->offset + done * matrix->panel_size,
                     end = first + count * matrix->panel_size;
        const size_t ahead = tw_max(end, image->resident),
                     ahead_end = tw_min(end + 2 * (size_t)TW_SLICE, image->size);
        if (ahead < ahead_end)
            tw_file_read_ahead(&engine->packed.file,
                               (tw_bytes){engine->packed.image + ahead, ahead_end - ahead});
        run_panels(pass, op->first_panel + done, count);
        tw_image_release(image, &engine->packed.file, first, end);
    }
}

void tw_run_products(const tw_pass *pass) {
    const tw_program *program = &pass->engine->program;
    if (tw_streams_weights(program)) {
        for (size_t i = pass->stage->first; i < pass->stage->end; i++)
            stream_product(pass, &program->products.items[i]);
        return;
    }
    tw_expect_next_weights(pass);
    run_panels(pass, 0, pass->stage->panels);
}

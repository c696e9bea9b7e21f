/* A row or two times several panels, which take turns. A core's prefetcher keeps only so many lines
 * of one stream in flight, and on some processors that is two thirds of what the core can read. */
#pragma once

#include "backends/cpu/kernels/vector/abreast_tile.h"
#include "backends/cpu/kernels/vector/float_tile.h"

INLINE integer_shape turn_shape(size_t rows, unsigned format, scaling by) {
    return (integer_shape){rows, 4 / rows, format, by, true};
}

#define DOT_STREAMS(name, format, scaling, most_rows)                                              \
    static void streams_##name(const streams *all) {                                               \
        WITH_CONSTANT_ROWS(all->products->rows, TW_ABREAST_ROWS,                                   \
                           dot_streams(turn_shape(ROWS, format, scaling), all))                    \
    }
#define STREAMS_ENTRY(name, format, scaling, most_rows) [scaling][format] = streams_##name,
EACH_STORED_FORM(DOT_STREAMS)

/* These lie before the codes, and so are in the cache by now. */
INLINE void add_row_offsets(const streams *all, const uint8_t *panel, size_t row, int nibble,
                            fronts *ahead, float *totals) {
    const tw_layout layout = *all->products->layout;
    const tw_section section = all->section;
    const size_t blocks = (section.end - section.first) >> __builtin_ctz(layout.block);
    const int shift = __builtin_ctz(layout.unit) - __builtin_ctz(layout.block);
    floats cells[PANEL_VECTORS];
    EACH(v, PANEL_VECTORS) cells[v] = load(totals + v * LANES);
    for (size_t block = 0; block < blocks; block++) {
        const block_scales at = {section.offsets + (block >> shift) * sizeof(uint16_t[TW_PANEL]),
                                 shift ? section.block_offsets + block * TW_PANEL : 0, nibble};
        const tw_group *groups =
            all->groups + block / TW_GROUP_BLOCKS * all->products->group_stride;
        const floats sum = splat(-groups[row].sums[block % TW_GROUP_BLOCKS]);
        fetch_lines(ahead, 0, 1);
        ahead->at += ahead->pace;
        EACH(half, 2) {
            floats offsets[PANEL_VECTORS / 2], *const to = cells + half * PANEL_VECTORS / 2;
            read_scales(panel, at, half * TW_PANEL / 2, PANEL_VECTORS / 2, offsets);
            EACH(v, PANEL_VECTORS / 2) to[v] = multiply_add(sum, offsets[v], to[v]);
        }
    }
    EACH(v, PANEL_VECTORS) store(totals + v * LANES, cells[v]);
}

static void add_offsets_abreast(const streams *all) {
    const tw_section section = all->section;
    const size_t steps =
        all->products->rows * (section.end - section.first) / all->products->layout->block;
    fronts ahead = open_fronts(all->products, all->count, section.next,
                               (section.lines - section.scales) / steps, 1);
    float *totals = all->products->scratch;
    for (size_t i = 0; i < all->count; i++)
        for (size_t row = 0; row < all->products->rows; row++, totals += TW_PANEL)
            if (tw_layout_shares_bytes(all->products->layout))
                add_row_offsets(all, all->products[i].panel, row, 1, &ahead, totals);
            else
                add_row_offsets(all, all->products[i].panel, row, -1, &ahead, totals);
}

static void multiply_integer_streams(const tw_product *products, size_t count) {
    static void (*const functions[][TABLE + 1])(const streams *) = {
        EACH_STORED_FORM(STREAMS_ENTRY)};
    const tw_layout *layout = products->layout;
    const scaling by = scaling_of(layout);
    TW_EACH_SECTION (section, layout) {
        const size_t group = section.first / tw_group_inputs(layout);
        const streams all = {products, count, section,
                             products->groups + group * products->group_stride};
        functions[by][format_of(layout)](&all);
        if (layout->has_offsets) add_offsets_abreast(&all);
    }
    float *totals = products->scratch;
    for (size_t i = 0; i < count; i++)
        for (size_t row = 0; row < products->rows; row++, totals += TW_PANEL)
            EACH(v, PANEL_VECTORS) {
                float *const total = totals + v * LANES;
                if (by == BY_ROW)
                    store(total, load(total) * load((const float *)products[i].panel + v * LANES));
                if (is_coarse(by)) store(total, load(total) * products->groups[row].row_scale);
            }
}

INLINE void take_float_turns(const tw_product *products, size_t count, size_t rows,
                             tw_storage storage) {
    const size_t inputs = products->layout->inputs, vectors = PANEL_VECTORS / rows;
    const size_t step_bytes = TW_PANEL / 8 * tw_storage_bits(storage),
                 steps = TURN_BYTES / step_bytes, lines = TURN_BYTES / TW_ABREAST / CACHE_LINE;
    fronts ahead = open_fronts(products, count, 0, TURN_BYTES, lines);
    for (size_t first = 0; first < inputs; first += steps)
        for (size_t i = 0; i < count; i++, ahead.at += ahead.pace) {
            fetch_lines(&ahead, 0, lines);
            float_tile tile = panel_tile(products[i].panel + first * step_bytes,
                                         tw_min(steps, inputs - first), true);
            tile.input = products->input + first;
            tile.input_stride = products->input_stride;
            tile.sums = products->scratch + i * rows * TW_PANEL;
            ROLLED for (size_t column = 0; column < TW_PANEL; column += vectors * LANES)
                multiply_columns(&tile, column, rows, vectors, storage);
        }
}

INLINE void multiply_float_streams(const tw_product *products, size_t count, tw_storage storage) {
    WITH_CONSTANT_ROWS(products->rows, TW_ABREAST_ROWS,
                       take_float_turns(products, count, ROWS, storage))
}

void LEVEL(products_abreast)(const tw_product *products, size_t count) {
    memset(products->scratch, 0, count * products->rows * sizeof(float[TW_PANEL]));
    switch (products->layout->storage) {
    case TW_STORAGE_F32: multiply_float_streams(products, count, TW_STORAGE_F32); break;
    case TW_STORAGE_F16: multiply_float_streams(products, count, TW_STORAGE_F16); break;
    case TW_STORAGE_BF16: multiply_float_streams(products, count, TW_STORAGE_BF16); break;
    default: multiply_integer_streams(products, count);
    }
    for (size_t i = 0; i < count; i++) {
        tw_product done = products[i];
        done.scratch += i * done.rows * TW_PANEL;
        store_rows(&done, 0, done.rows);
    }
}

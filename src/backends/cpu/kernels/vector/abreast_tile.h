/* The inner loops for panels abreast. Turns must be short, so sums wait in memory between them. */
#pragma once

#include "backends/cpu/kernels/vector/integer_tile.h"

enum {
    TURN_BYTES = 512,       /* or a little more, to divide a strip */
    ABREAST_DISTANCE = 512, /* of prefetches, in each stream */
    SUMS = TW_ABREAST * TW_ABREAST_ROWS * TW_PANEL,
};

#define EACH_CELL(shape) EACH(r, (shape).rows) EACH(v, (shape).vectors)

/* Each turn prefetches its share of every stream, a line of each at a time. Several lines of one
 * stream together would put the processor's own prefetcher off. */
typedef struct fronts {
    uintptr_t starts[TW_ABREAST];
    size_t at, pace; /* the second for each turn */
} fronts;

/* A round of turns reads `pace` bytes of each panel, and a turn fetches `lines` at each front.
 * Fronts that have no panel of their own go ahead of another. */
INLINE fronts open_fronts(const tw_product *products, size_t count, size_t at, size_t pace,
                          size_t lines) {
    fronts ahead = {.at = at + ABREAST_DISTANCE, .pace = pace / count};
    EACH(i, TW_ABREAST)
    ahead.starts[i] =
        i < count ? (uintptr_t)products[i].panel : ahead.starts[i - count] + lines * CACHE_LINE;
    return ahead;
}

INLINE void fetch_lines(const fronts *ahead, size_t first, size_t end) {
    EACH(line, end - first) EACH(i, TW_ABREAST) {
        const uintptr_t address = ahead->starts[i] + ahead->at + (first + line) * CACHE_LINE;
        __builtin_prefetch((const void *)address); // NOLINT(*-int-to-ptr)
    }
}

/* Where the scales of a block, or its offsets, lie in a panel. */
typedef struct block_scales {
    size_t halves, bytes; /* the second is 0 with one level */
    int nibble;           /* of each byte, or -1 for the whole */
} block_scales;

INLINE void read_scales(const uint8_t *panel, block_scales at, size_t column, size_t vectors,
                        floats *scales) {
    const uint8_t *halves = panel + at.halves + column * sizeof(uint16_t),
                  *bytes = panel + at.bytes + column;
    KEEP_COUNTING(halves);
    EACH(v, vectors) scales[v] = load_f16(halves + v * LANES * sizeof(uint16_t));
    if (!at.bytes) return;
    KEEP_COUNTING(bytes);
    EACH(v, vectors) {
        const ints integers = load_i8(bytes + v * LANES);
        scales[v] *= to_floats(at.nibble < 0 ? integers : integers >> 4 * at.nibble & 15);
    }
}

/* What every panel does in one round. */
typedef struct turn {
    size_t strip, quad; /* where the strip lies in a panel, and the turn's first quad in it */
    const tw_group *groups;
    const int8_t *integers; /* of the strip */
    size_t block;
    block_scales scales;
    bool begins, ends; /* the block */
} turn;

INLINE size_t turns_in_strip(integer_shape shape) {
    const size_t most = strip_bytes(shape.format) / TURN_BYTES;
    return most >= 4 ? 4 : most >= 2 || shape.scaling == BY_HALF ? 2 : 1;
}

/* At each front, with room for the scales. */
INLINE size_t lines_in_turn(integer_shape shape) {
    const size_t bytes = strip_bytes(shape.format) / turns_in_strip(shape);
    return tw_divide_up(bytes + (shape.scaling != BY_ROW), (size_t)TW_ABREAST * CACHE_LINE);
}

/* `totals` are [rows][TW_PANEL]. A block's integer sums wait SUMS further on. */
INLINE void take_turn(integer_shape shape, turn now, words table, const uint8_t *panel,
                      const fronts *ahead, float *totals) {
    const size_t parts = PANEL_VECTORS / shape.vectors, lines = lines_in_turn(shape);
    const uint8_t *codes = panel + now.strip;
    KEEP_COUNTING(codes);
    EACH(part, parts) {
        const size_t column = part * shape.vectors * LANES;
        float *const kept = totals + column, *const waiting = kept + SUMS;
        fetch_lines(ahead, part * lines / parts, (part + 1) * lines / parts);
        integer_sums sums;
        if (now.begins)
            begin_block(shape, now.groups, now.block, sums);
        else
            EACH_CELL(shape) sums[r][v] = (ints)load(waiting + r * TW_PANEL + v * LANES);
        dot_quads(shape, table, NULL, codes + 4 * column, now.integers, now.quad,
                  TW_STRIP_QUADS / turns_in_strip(shape), sums);
        if (!now.ends) {
            EACH_CELL(shape) store(waiting + r * TW_PANEL + v * LANES, (floats)sums[r][v]);
            continue;
        }
        floats scales[PANEL_VECTORS];
        float_sums cells;
        if (shape.scaling != BY_ROW) read_scales(panel, now.scales, column, shape.vectors, scales);
        EACH_CELL(shape) cells[r][v] = load(kept + r * TW_PANEL + v * LANES);
        end_block(shape, now.groups, now.block, (const float *)scales, sums, cells);
        EACH_CELL(shape) store(kept + r * TW_PANEL + v * LANES, cells[r][v]);
    }
}

/* One section of the panels. Their totals are [count][rows][TW_PANEL], in the scratch. */
typedef struct streams {
    const tw_product *products;
    size_t count;
    tw_section section;
    const tw_group *groups;
} streams;

INLINE void dot_streams(integer_shape shape, const streams *all) {
    const tw_product *products = all->products;
    const tw_layout layout = *products->layout;
    const tw_section section = all->section;
    const size_t count = all->count, inputs = section.end - section.first;
    const size_t turns = turns_in_strip(shape), step = TW_STRIP / turns;
    const size_t group_inputs = group_inputs_of(shape), least = group_inputs / TW_GROUP_BLOCKS;
    const bool is_least = is_coarse(shape.scaling);
    const size_t block = is_least ? least : shape.scaling == BY_ROW ? TW_GROUP : layout.block;
    const int block_shift = __builtin_ctzl(block),
              unit_shift = shape.scaling == BY_ROW ? 0 : __builtin_ctz(layout.unit);
    const words table = load_table(&layout);
    /* The next section's scales are fetched along with these codes, or else with the offsets. */
    const size_t size = section.next - (layout.has_offsets ? section.lines : section.scales);
    fronts ahead =
        open_fronts(products, count, section.lines, size * step / inputs, lines_in_turn(shape));
    size_t strip = section.lines;
    for (size_t input = 0; input < inputs; input += TW_STRIP, strip += strip_bytes(shape.format)) {
        const tw_group *groups = all->groups + input / group_inputs * products->group_stride;
        EACH(index, turns) {
            const size_t first = input + index * step, end = first + step;
            turn now = {
                .strip = strip,
                .quad = index * step / 4,
                .groups = groups,
                .integers = groups->integers + input % group_inputs,
                .block = first % group_inputs >> block_shift,
                .scales = {section.scales + (first >> unit_shift) * sizeof(uint16_t[TW_PANEL]),
                           tw_layout_has_two_levels(&layout)
                               ? section.block_scales + (first >> block_shift) * TW_PANEL
                               : 0,
                           shape.format == 2 && tw_layout_shares_bytes(&layout) ? 0 : -1},
                .begins = index * step % least == 0 && (is_least || !(first & (block - 1))),
                .ends = (index + 1) * step % least == 0 &&
                        (is_least || !(end & (block - 1)) || end == inputs)};
            float *totals = products->scratch;
            ROLLED for (const tw_product *one = products; one < products + count; one++) {
                KEEP_COUNTING(totals);
                KEEP_COUNTING(now.integers);
                KEEP_COUNTING(ahead.at);
                take_turn(shape, now, table, one->panel, &ahead, totals);
                totals += shape.rows * TW_PANEL;
                ahead.at += ahead.pace;
            }
        }
    }
}

/* The inner loops of the integer product: a few rows times a section of a panel. Each block is
 * summed in integers and then added to float totals, and both stay in registers. */
#pragma once

#include "backends/cpu/kernels/vector/unpack.h"

#if !defined(END_STEP)
#define END_STEP(partial) (void)0
#endif
#if !defined(RUN_QUADS)
#define RUN_QUADS(bits) TW_STRIP_QUADS
#endif
#if !defined(DOT_IN_RUN)
#define DOT_IN_RUN(step, ...) dot(__VA_ARGS__)
#endif

/* Else gcc works out a loop's last value again after it, and spills what that takes. */
#define KEEP_COUNTING(variable) __asm__("" : "+r"(variable))

enum { FEW_ROWS = 4 };

/* The ways that codes and scales are stored, with the most rows that read them as they are. */
#define EACH_STORED_FORM(X)                                                                        \
    X(8_by_row, 8, BY_ROW, MAX_TILE_ROWS)                                                          \
    X(4_by_row, 4, BY_ROW, MAX_TILE_ROWS)                                                          \
    X(2_by_row, 2, BY_ROW, MAX_TILE_ROWS)                                                          \
    X(8_by_block, 8, BY_BLOCK, MAX_TILE_ROWS)                                                      \
    X(4_by_block, 4, BY_BLOCK, MAX_TILE_ROWS)                                                      \
    X(2_by_block, 2, BY_BLOCK, MAX_TILE_ROWS)                                                      \
    X(table_by_block, TABLE, BY_BLOCK, FEW_ROWS)                                                   \
    X(6_by_octave, 6, BY_OCTAVE, FEW_ROWS)                                                         \
    X(5_by_octave, 5, BY_OCTAVE, FEW_ROWS)                                                         \
    X(4_by_octave, 4, BY_OCTAVE, MAX_TILE_ROWS)                                                    \
    X(2_by_octave, 2, BY_OCTAVE, MAX_TILE_ROWS)                                                    \
    X(6_by_half, 6, BY_HALF, FEW_ROWS)                                                             \
    X(3_by_half, 3, BY_HALF, FEW_ROWS)                                                             \
    X(2_by_half, 2, BY_HALF, MAX_TILE_ROWS)

/* Compile-time facts of one variant of the tile. */
typedef struct integer_shape {
    size_t rows, vectors;
    unsigned format;
    scaling scaling;
    bool bulk; /* so many tiles pass over a section that a few prefetches fetch the next */
} integer_shape;

enum { BULK_PREFETCHES = 2 }; /* lines of weights, for each strip */

/* Tiles of one height, from a first row on. The pointers to rows advance as they are done. */
typedef struct integer_tiles {
    words table;
    const uint8_t *lines;
    const float *scales, *offsets; /* [blocks][TW_PANEL]; the second may be NULL */
    size_t inputs, block;
    const tw_group *groups;
    size_t group_stride;
    float *sums; /* [rows][TW_PANEL], as the sections before left them */
    float *output;
    size_t output_stride;
    const float *output_scales;
    bool is_first, is_last;
    lookahead ahead;
} integer_tiles;

typedef ints integer_sums[MAX_TILE_ROWS][PANEL_VECTORS];
typedef floats float_sums[MAX_TILE_ROWS][PANEL_VECTORS];

/* As many quads as partial sums can hold. */
INLINE void dot_run(integer_shape shape, words table, lookahead *ahead, const uint8_t *lines,
                    const int8_t *integers, size_t first, size_t count, integer_sums sums) {
    const unsigned width = width_of(shape.format);
    integer_sums partial;
    EACH(r, shape.rows) EACH(v, shape.vectors) partial[r][v] = dot_begin(sums[r][v], width);
    EACH(i, count / DOT_QUADS) {
        const size_t quad = first + i * DOT_QUADS;
        /* Once for each line of the strip. */
        const size_t lines_due = shape.bulk ? 0 : strip_bytes(shape.format) / TW_LINE_BYTES;
        EACH(line,
             (quad + DOT_QUADS) * lines_due / TW_STRIP_QUADS - quad * lines_due / TW_STRIP_QUADS)
        prefetch(ahead, shape.vectors * sizeof(words), ahead->pace);
        dot_weights weights[PANEL_VECTORS];
        EACH(v, shape.vectors) {
            words codes[DOT_QUADS];
            EACH(q, DOT_QUADS)
            codes[q] = read_quad(shape.format, lines + v * sizeof(words), quad + q, table);
            /* Else gcc loads them again for each row. */
            if (shape.format == UNPACKED_4 || shape.format == UNPACKED_5)
                KEEP_IN_REGISTER(codes[0]);
            weights[v] = dot_prepare(codes, width);
        }
        EACH(r, shape.rows) {
            const dot_inputs x = dot_load(integers + r * sizeof(tw_group) + quad * 4);
            EACH(v, shape.vectors)
            partial[r][v] = DOT_IN_RUN(i, partial[r][v], weights[v], x, width);
        }
        EACH(r, shape.rows) EACH(v, shape.vectors) END_STEP(partial[r][v]);
    }
    EACH(r, shape.rows)
    EACH(v, shape.vectors) sums[r][v] = dot_end(sums[r][v], partial[r][v], width);
}

INLINE void dot_quads(integer_shape shape, words table, lookahead *ahead, const uint8_t *lines,
                      const int8_t *integers, size_t first, size_t count, integer_sums sums) {
    const size_t run = tw_min(count, RUN_QUADS(width_of(shape.format)));
    EACH(i, count / run) dot_run(shape, table, ahead, lines, integers, first + i * run, run, sums);
}

INLINE void begin_block(integer_shape shape, const tw_group *groups, size_t block,
                        integer_sums sums) {
    EACH(r, shape.rows) EACH(v, shape.vectors) {
        sums[r][v] = dot_offset(groups[r].offsets[block], width_of(shape.format));
    }
}

INLINE void end_block(integer_shape shape, const tw_group *groups, size_t block,
                      const float *scales, integer_sums sums, float_sums totals) {
    EACH(r, shape.rows) EACH(v, shape.vectors) {
        const floats factor = splat(groups[r].factors[block]);
        const floats sum =
            is_coarse(shape.scaling) ? (floats)sums[r][v] - factor : to_floats(sums[r][v]);
        if (shape.scaling == BY_ROW)
            totals[r][v] = multiply_add(sum, factor, totals[r][v]);
        else
            totals[r][v] = multiply_add(shape.scaling == BY_BLOCK ? sum * factor : sum,
                                        load(scales + v * LANES), totals[r][v]);
    }
}

INLINE size_t group_inputs_of(integer_shape shape) {
    return shape.scaling == BY_HALF ? TW_GROUP / 2 : TW_GROUP;
}

/* A tile's groups lie together, and its passes share out those of the next tile. */
INLINE void prefetch_in_bulk(lookahead *weights, lookahead *groups) {
    EACH(line, BULK_PREFETCHES) prefetch(weights, CACHE_LINE, weights->pace);
    prefetch(groups, groups->pace, groups->pace);
}

INLINE void dot_section(integer_shape shape, integer_tiles *tiles, size_t column,
                        float_sums totals) {
    const uint8_t *lines = tiles->lines + 4 * column;
    const float *scales = tiles->scales + column;
    const tw_group *groups = tiles->groups;
    const size_t parts = shape.scaling == BY_HALF ? 2 : 1, quads = TW_STRIP_QUADS / parts;
    const bool long_blocks = !is_coarse(shape.scaling);
    const words table = tiles->table;
    lookahead ahead = tiles->ahead;
    size_t left = tiles->inputs;
    do {
        const int8_t *integers = (const int8_t *)groups + offsetof(tw_group, integers);
        const size_t count = tw_min(group_inputs_of(shape), left);
        const int8_t *const end = integers + count;
        const size_t size = shape.rows * sizeof *groups;
        lookahead next = {
            (uintptr_t)groups + size + size * column / TW_PANEL,
            tw_divide_up(size * shape.vectors * TW_STRIP, PANEL_VECTORS * group_inputs_of(shape))};
        size_t block = 0;
        ROLLED do {
            const int8_t *const block_end = shape.scaling == BY_ROW ? end : integers + tiles->block;
            EACH(part, parts) {
                integer_sums sums;
                begin_block(shape, groups, block, sums);
                ROLLED do {
                    if (shape.bulk && part == 0) prefetch_in_bulk(&ahead, &next);
                    dot_quads(shape, table, &ahead, lines, integers, part * quads, quads, sums);
                    if (part + 1 < parts) break;
                    lines += strip_bytes(shape.format);
                    integers += TW_STRIP;
                    KEEP_COUNTING(lines);
                    KEEP_COUNTING(ahead.address);
                }
                while (long_blocks && integers < block_end)
                    ;
                end_block(shape, groups, block++, scales, sums, totals);
                scales += TW_PANEL;
            }
        }
        while (shape.scaling != BY_ROW && integers < end)
            ;
        groups += tiles->group_stride;
        left -= count;
    } while (left);
    tiles->ahead.address = ahead.address;
}

INLINE void add_block_offsets(integer_shape shape, const tw_group *groups, size_t block,
                              const float *offsets, float_sums totals) {
    EACH(r, shape.rows) EACH(v, shape.vectors) {
        totals[r][v] = multiply_add(splat(groups[r].sums[block]),
                                    load(offsets + block * TW_PANEL + v * LANES), totals[r][v]);
    }
}

/* A group at a time, since totals that gcc has spilled go through memory in each round. */
INLINE void add_offsets(integer_shape shape, const integer_tiles *tiles, size_t column,
                        float_sums totals) {
    const float *offsets = tiles->offsets + column;
    const tw_group *groups = tiles->groups;
    size_t left = tiles->inputs / (group_inputs_of(shape) / TW_GROUP_BLOCKS);
    ROLLED for (; left >= TW_GROUP_BLOCKS; left -= TW_GROUP_BLOCKS) {
        EACH(block, TW_GROUP_BLOCKS) add_block_offsets(shape, groups, block, offsets, totals);
        groups += tiles->group_stride;
        offsets += (size_t)TW_GROUP_BLOCKS * TW_PANEL;
    }
    ROLLED for (size_t block = 0; block < left; block++)
        add_block_offsets(shape, groups, block, offsets, totals);
}

INLINE void run_integer_tile(integer_shape shape, integer_tiles *tiles, size_t column) {
    float_sums totals;
    float *const sums = tiles->sums + column;
    EACH(r, shape.rows) EACH(v, shape.vectors) totals[r][v] = splat(0);
    if (!tiles->is_first) {
        EACH(r, shape.rows)
        EACH(v, shape.vectors) totals[r][v] = load(sums + r * TW_PANEL + v * LANES);
    }
    dot_section(shape, tiles, column, totals);
    if (shape.scaling != BY_ROW && tiles->offsets) add_offsets(shape, tiles, column, totals);
    if (!tiles->is_last) {
        EACH(r, shape.rows)
        EACH(v, shape.vectors) store(sums + r * TW_PANEL + v * LANES, totals[r][v]);
        return;
    }
    float *const output = tiles->output + column;
    const size_t stride = tiles->output_stride;
    EACH(r, shape.rows) EACH(v, shape.vectors) {
        if (shape.scaling == BY_ROW)
            totals[r][v] *= load(tiles->output_scales + column + v * LANES);
        if (is_coarse(shape.scaling)) totals[r][v] *= tiles->groups[r].row_scale;
    }
    EACH(r, shape.rows) EACH(v, shape.vectors) store(output + r * stride + v * LANES, totals[r][v]);
}

/* What changes only between tiles stays in memory, and leaves the registers to the inner loops. */
INLINE void run_integer_tiles(integer_shape shape, integer_tiles *tiles, size_t count) {
    for (; count; count--) {
        ROLLED for (size_t column = 0; column < TW_PANEL; column += shape.vectors * LANES) {
            run_integer_tile(shape, tiles, column);
            if (shape.vectors < PANEL_VECTORS) KEEP_COUNTING(column);
        }
        tiles->groups += shape.rows;
        tiles->sums += shape.rows * TW_PANEL;
        tiles->output += shape.rows * tiles->output_stride;
    }
}

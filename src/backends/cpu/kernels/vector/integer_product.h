/* int8 activations times integer weights. Codes of 8, 4 and 2 bits cost next to nothing to unpack
 * in registers. The others are unpacked there for a few rows, and for more once into L1. A level
 * that multiplies faster by narrow codes defines UNPACKING_ROWS: from that many, it unpacks the
 * cheap ones into L1 too, if their blocks are small. */
#pragma once

#include "backends/cpu/kernels/vector/integer_tile.h"

typedef void integer_tile_function(integer_tiles *tiles, size_t rows, size_t count, bool bulk);

INLINE integer_shape shape_of(size_t rows, unsigned format, scaling by, bool bulk) {
    return (integer_shape){rows, integer_tile_vectors(rows), format, by, bulk};
}

#define INTEGER_TILE(name, format, scaling, most)                                                  \
    static void tile_##name(integer_tiles *tiles, size_t rows, size_t count, bool bulk) {          \
        if (bulk && (size_t)(most) > FEW_ROWS)                                                     \
            run_integer_tiles(shape_of(INTEGER_TILE_ROWS, format, scaling, true), tiles, count);   \
        else                                                                                       \
            WITH_CONSTANT_ROWS(                                                                    \
                rows, tw_min(most, INTEGER_TILE_ROWS),                                             \
                run_integer_tiles(shape_of(ROWS, format, scaling, false), tiles, count))           \
    }
#define TILE_ENTRY(name, format, scaling, most) [scaling][format] = tile_##name,
#if defined(UNPACKING_ROWS)
#define EACH_NARROW_FORM(X)                                                                        \
    X(unpacked_5_by_octave, UNPACKED_5, BY_OCTAVE, MAX_TILE_ROWS)                                  \
    X(unpacked_4_by_octave, UNPACKED_4, BY_OCTAVE, MAX_TILE_ROWS)                                  \
    X(unpacked_4_by_half, UNPACKED_4, BY_HALF, MAX_TILE_ROWS)
#else
#define EACH_NARROW_FORM(X)
#endif
#define EACH_FORM(X)                                                                               \
    EACH_STORED_FORM(X)                                                                            \
    EACH_NARROW_FORM(X)                                                                            \
    X(unpacked_7_by_octave, UNPACKED_7, BY_OCTAVE, MAX_TILE_ROWS)                                  \
    X(unpacked_7_by_half, UNPACKED_7, BY_HALF, MAX_TILE_ROWS)
EACH_FORM(INTEGER_TILE)

static integer_tile_function *choose_tile(const tw_layout *layout, unsigned format) {
    static integer_tile_function *const functions[][FORMATS] = {EACH_FORM(TILE_ENTRY)};
    return functions[scaling_of(layout)][format];
}

/* How every section of a product is gone through. */
typedef struct integer_plan {
    integer_tile_function *run_tiles;
    row_tiles split;
    size_t passes, prefetches; /* the second for each strip of a pass */
    bool unpacks, bulk;
} integer_plan;

/* What the tiles read. */
static unsigned choose_format(const tw_layout *layout, size_t rows) {
    const bool is_awkward = rows > FEW_ROWS && (layout->table || 8 % layout->bits);
#if defined(UNPACKING_ROWS)
    if (tw_rounding_is_coarse(layout) && layout->bits <= 5 &&
        (is_awkward || rows >= UNPACKING_ROWS))
        return layout->bits == 5 ? UNPACKED_5 : UNPACKED_4;
#endif
    return !is_awkward ? format_of(layout) : layout->table ? 8 : UNPACKED_7;
}

static integer_plan plan_integer_product(const tw_layout *layout, size_t rows) {
    const unsigned format = choose_format(layout, rows);
    const row_tiles split = tile_rows(rows, INTEGER_TILE_ROWS);
    const size_t tallest = split.rows == INTEGER_TILE_ROWS ? split.count : split.taller;
    const size_t each = PANEL_VECTORS / integer_tile_vectors(split.rows);
    const bool bulk =
        rows > FEW_ROWS && split.rows + 1 >= INTEGER_TILE_ROWS &&
        tallest * each * BULK_PREFETCHES * CACHE_LINE >= strip_bytes(format_of(layout));
    return (integer_plan){choose_tile(layout, format),
                          split,
                          (bulk ? tallest : split.count) * each,
                          bulk ? BULK_PREFETCHES : strip_bytes(format) / TW_LINE_BYTES,
                          format != format_of(layout),
                          bulk};
}

INLINE void run_plan(const integer_plan *plan, integer_tiles *tiles) {
    const row_tiles split = plan->split;
    const bool all_tall = split.rows == INTEGER_TILE_ROWS;
    if (split.taller) plan->run_tiles(tiles, split.rows + 1, split.taller, plan->bulk);
    if (plan->bulk && !all_tall) tiles->ahead.pace = 0; /* the taller have fetched it all */
    plan->run_tiles(tiles, split.rows, split.count - split.taller, plan->bulk && all_tall);
}

void LEVEL(integer_product)(const tw_product *product) {
    const tw_layout *layout = product->layout;
    const integer_plan plan = plan_integer_product(layout, product->rows);
    workspace work = workspace_of(product);
    const bool whole = product->columns == TW_PANEL;
    const size_t group_inputs = tw_group_inputs(layout);
    /* Unpacked, a section of small blocks would not fit L1 beside its scales. Offsets are added
     * after a whole one. */
    const bool halves = plan.unpacks && scaling_of(layout) == BY_HALF && !layout->has_offsets;
    const size_t most = halves ? TW_SECTION / 2 : TW_MAX_SECTION;

    integer_tiles tiles = {.table = load_table(layout),
                           .offsets = layout->has_offsets ? work.offsets : NULL,
                           .block = layout->block,
                           .group_stride = product->group_stride,
                           .output_stride = whole ? product->output_stride : TW_PANEL,
                           .output_scales = (const float *)product->panel};
    TW_EACH_SECTION (section, layout) {
        const uint8_t *const codes = product->panel + section.lines;
        lookahead ahead =
            look_ahead(codes, section.next - section.lines,
                       (section.end - section.first) / TW_STRIP * plan.prefetches, plan.passes);
        if (plan.passes > 1) {
            work.distance = section.next - section.scales;
            ahead.address = (uintptr_t)codes + work.distance;
        }
        prepare_scales(product, &section, work);
        for (size_t first = section.first; first < section.end; first += most) {
            const uint8_t *lines = product->panel + tw_section_strip(layout, &section, first);
            tiles.inputs = tw_min(most, section.end - first);
            if (plan.unpacks) unpack(layout, lines, tiles.inputs / TW_STRIP, work.weights);
            tiles.lines = plan.unpacks ? work.weights : lines;
            tiles.scales = work.scales + (first - section.first) / TW_MIN_BLOCK * TW_PANEL;
            tiles.groups =
                product->groups + (first >> __builtin_ctzl(group_inputs)) * product->group_stride;
            tiles.sums = work.sums;
            tiles.output = whole ? product->output : work.sums;
            tiles.is_first = first == 0;
            tiles.is_last = first + tiles.inputs >= layout->inputs;
            tiles.ahead = ahead;
            run_plan(&plan, &tiles);
            ahead.address = tiles.ahead.address;
        }
    }
    if (!whole) store_rows(product, 0, product->rows);
}

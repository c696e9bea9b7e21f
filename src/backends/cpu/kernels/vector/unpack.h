/* From an integer panel's codes and scales to vectors. */
#pragma once

#include "backends/cpu/kernels/vector/tiling.h"

#if !defined(SHIFTED_AS)
#define SHIFTED_AS words
#endif
#if !defined(LOAD_I8_FOUR)
#define LOAD_I8_FOUR(from, to) EACH(k, 4)(to)[k] = load_i8((from) + k * LANES)
#endif

/* How codes are stored, as a constant: their bits, or one of these. */
enum {
    TABLE = 9, /* 4 bits that index a table */
    UNPACKED,  /* plus some bits: a plane of 8 whose values need only those */
    UNPACKED_4 = UNPACKED + 4,
    UNPACKED_5 = UNPACKED + 5,
    UNPACKED_7 = UNPACKED + 7,
    FORMATS,
};

INLINE unsigned format_of(const tw_layout *layout) {
    return layout->table ? TABLE : layout->bits;
}

/* Runs `statement` with FORMAT as a constant. */
#define WITH_CONSTANT_FORMAT(layout, statement)                                                    \
    switch (format_of(layout)) {                                                                   \
        FORMAT_CASE(2, statement)                                                                  \
        FORMAT_CASE(3, statement)                                                                  \
        FORMAT_CASE(4, statement)                                                                  \
        FORMAT_CASE(5, statement)                                                                  \
        FORMAT_CASE(6, statement)                                                                  \
        FORMAT_CASE(8, statement)                                                                  \
        FORMAT_CASE(TABLE, statement)                                                              \
    default: break;                                                                                \
    }
#define FORMAT_CASE(format, statement)                                                             \
    case format: {                                                                                 \
        enum { FORMAT = (format) };                                                                \
        (statement);                                                                               \
    } break;

/* What a block's sum is multiplied by. */
typedef enum scaling {
    BY_ROW,    /* the activations' factor; the weights' scales come at the end */
    BY_BLOCK,  /* that and the weights' scale */
    BY_OCTAVE, /* the same, with a coarse factor */
    BY_HALF,   /* the same, twice in each strip */
} scaling;

INLINE bool is_coarse(scaling by) {
    return by >= BY_OCTAVE;
}

INLINE scaling scaling_of(const tw_layout *layout) {
    return !layout->block                  ? BY_ROW
           : layout->block < TW_STRIP      ? BY_HALF
           : tw_rounding_is_coarse(layout) ? BY_OCTAVE
                                           : BY_BLOCK;
}

INLINE size_t strip_bytes(unsigned format) {
    return (size_t)TW_LINE_BYTES * (format == TABLE ? 4 : format > UNPACKED ? 8 : format);
}

/* The bits that its unpacked values need. */
INLINE unsigned width_of(unsigned format) {
    return format == TABLE ? 8 : format > UNPACKED ? format - UNPACKED : format;
}

/* In every 16 bytes of the vector, with the bias. */
INLINE words load_table(const tw_layout *layout) {
    words table = {0};
    if (!layout->table) return table;
    EACH(i, sizeof table / 16) memcpy((char *)&table + 16 * i, layout->table, 16);
    return table ^ 0x80808080;
}

/* Leaves a quad's field at bit `to` of each byte. */
INLINE words read_plane(const uint8_t *lines, size_t quad, unsigned bits, unsigned to) {
    const SHIFTED_AS packed = (SHIFTED_AS)load(lines + quad * bits / 8 * TW_LINE_BYTES);
    const unsigned from = quad * bits % 8;
    const words moved = (words)(from > to ? packed >> (from - to) : packed << (to - from));
    if (sizeof packed[0] == 1 && from + bits == 8 && to == 0) return moved;
    return moved & ((1U << bits) - 1) * 0x01010101 << to;
}

/* Four inputs of LANES outputs, as bytes. `lines` points at those outputs in a strip. */
INLINE words read_quad(unsigned format, const uint8_t *lines, size_t quad, words table) {
    if (format == TABLE) return look_up(table, read_plane(lines, quad, 4, 0));
    if (format > UNPACKED) return read_plane(lines, quad, 8, 0);
    const unsigned low = tw_low_plane_bits(format);
    const words codes = read_plane(lines, quad, low, 0);
    if (low == format) return codes;
    return codes | read_plane(lines + (size_t)low * TW_LINE_BYTES, quad, format - low, low);
}

INLINE void unpack_as(unsigned format, const uint8_t *lines, size_t strips, words table,
                      uint8_t *bytes) {
    for (; strips; strips--, lines += strip_bytes(format), bytes += strip_bytes(8))
        for (size_t at = 0; at < TW_LINE_BYTES; at += sizeof(words)) {
            EACH(quad, TW_STRIP_QUADS)
            store(bytes + quad * TW_LINE_BYTES + at,
                  (floats)read_quad(format, lines + at, quad, table));
        }
}

/* Rewrites strips as a plane of 8 bits. */
static inline void unpack(const tw_layout *layout, const uint8_t *lines, size_t strips,
                          uint8_t *bytes) {
    const words table = load_table(layout);
    WITH_CONSTANT_FORMAT(layout, unpack_as(FORMAT, lines, strips, table, bytes))
}

/* One block's scales or offsets. Four vectors are stored at once, as cores that run in order would
 * wait for each. */
INLINE void scale_units(const floats *units, const uint8_t *bytes, bool shared, int shift,
                        float *to) {
    EACH(four, PANEL_VECTORS / 4) {
        ints integers[4];
        floats scales[4];
        LOAD_I8_FOUR(bytes + 4 * four * LANES, integers);
        EACH(v, 4)
        scales[v] =
            units[4 * four + v] * to_floats(shared ? integers[v] >> shift & 15 : integers[v]);
        EACH(v, 4) store(to + (4 * four + v) * LANES, scales[v]);
    }
}

/* Fills floats [blocks][TW_PANEL] with a section's scales, or with minus its offsets. It
 * prefetches `distance` ahead meanwhile: memory that stands idle for this long costs a tenth. */
INLINE void widen_scales(const tw_layout *layout, const uint8_t *panel, const tw_section *section,
                         bool offsets, size_t distance, float *to) {
    const uint8_t *halves = panel + (offsets ? section->offsets : section->scales);
    const uint8_t *bytes = panel + (offsets ? section->block_offsets : section->block_scales);
    const size_t unit = layout->unit, block = layout->block;
    for (size_t first = section->first; first < section->end; first += unit) {
        floats units[PANEL_VECTORS];
        EACH(v, PANEL_VECTORS) {
            units[v] = load_f16(halves + 2 * v * LANES);
            if (offsets) units[v] = -units[v];
        }
        prefetch(&(lookahead){(uintptr_t)halves + distance, 0}, sizeof(uint16_t[TW_PANEL]), 0);
        halves += sizeof(uint16_t[TW_PANEL]);
        if (unit == block) {
            EACH(v, PANEL_VECTORS) store(to + v * LANES, units[v]);
            to += TW_PANEL;
            continue;
        }
        for (size_t i = 0; i < unit; i += block, bytes += TW_PANEL, to += TW_PANEL) {
            prefetch(&(lookahead){(uintptr_t)bytes + distance, 0}, TW_PANEL, 0);
            if (tw_layout_shares_bytes(layout))
                scale_units(units, bytes, true, offsets ? 4 : 0, to);
            else
                scale_units(units, bytes, false, 0, to);
        }
    }
}

/* The product's scratch, in the order that keeps what is in use together. */
typedef struct workspace {
    float *scales, *offsets; /* of a section */
    uint8_t *weights;        /* a section as bytes, or a chunk as floats */
    float *sums;             /* [rows][TW_PANEL] */
    size_t distance;         /* for prefetches while the scales are read */
} workspace;

INLINE workspace workspace_of(const tw_product *product) {
    float *const scales = product->scratch + tw_round_up(product->rows, 2) * TW_PANEL;
    return (workspace){scales, scales + TW_SECTION_SCALES,
                       (uint8_t *)(scales + 2 * TW_SECTION_SCALES), product->scratch,
                       STREAM_DISTANCE};
}

INLINE void prepare_scales(const tw_product *product, const tw_section *section, workspace work) {
    const tw_layout *layout = product->layout;
    if (layout->block)
        widen_scales(layout, product->panel, section, false, work.distance, work.scales);
    if (layout->has_offsets)
        widen_scales(layout, product->panel, section, true, work.distance, work.offsets);
}

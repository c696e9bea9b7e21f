/* How a packed matrix lies in memory, the same for every CPU level and for OpenCL.
 *
 * A matrix is a run of panels of 64 outputs, and a kernel reads a panel once, front to back.
 *
 *   f32, f16               [inputs][64]
 *   bf16                   [inputs / 2][64][2]
 *   integers, row scales   f32 scales [64], f32 zero points [64] if there are any, then strips
 *   integers, block scales sections, each of them its scales and then its strips
 *
 * A section's scales are f16 [units][64], followed by as many f16 offsets if there are any. Where a
 * unit has several blocks, int8 block scales [blocks][64] come next, then as many block offsets;
 * beside 2-bit codes these two share their bytes, the scale in the low half.
 *
 * A strip holds the codes of 32 inputs in one line for each bit, and a line holds one 32-bit word
 * for each output. In a plane of 8, 4, 2 or 1 bits, the four inputs of quad q fill the four bytes
 * of line q / (8 / bits), at bit q % (8 / bits) * bits. So a shift and a mask give a quad as a
 * dot-product instruction takes it. Codes of 3, 5 and 6 bits have a low plane and then a high one.
 *
 * Codes are unsigned. Outputs are padded to whole panels and integer inputs to whole strips.
 */
#pragma once

#include "base/size.h"
#include "base/storage.h"
#include "formats/coding.h"

#include <stdint.h>

enum {
    TW_PANEL = 64, /* outputs */
    TW_STRIP = 32, /* inputs */
    TW_STRIP_QUADS = TW_STRIP / 4,
    TW_MAX_BLOCK = 128,
    TW_SECTION = 512, /* inputs; the last section takes in a rest of less than half of this */
    TW_MAX_SECTION = TW_SECTION * 3 / 2,
    TW_LINE_BYTES = TW_PANEL * 4,
};

typedef struct tw_layout {
    tw_storage storage;
    uint32_t inputs;
    /* Integers only. The other fields mean what they do in tw_coding. */
    uint16_t block; /* 16, 32, 64 or 128; 0: one scale for each output */
    uint16_t unit;  /* the block, or 256 */
    uint8_t bits, bias;
    bool has_offsets;
    bool has_zero_points; /* only with row scales, and only for the float product */
    const int8_t *table;  /* its entries plus the bias are what kernels multiply */
} tw_layout;

static inline bool tw_layouts_are_equal(const tw_layout *a, const tw_layout *b) {
    return a->storage == b->storage && a->inputs == b->inputs && a->block == b->block &&
           a->unit == b->unit && a->bits == b->bits && a->bias == b->bias &&
           a->has_offsets == b->has_offsets && a->has_zero_points == b->has_zero_points &&
           a->table == b->table;
}

static inline unsigned tw_low_plane_bits(unsigned bits) {
    return bits == 3 ? 2 : bits == 5 || bits == 6 ? 4 : bits;
}

static inline bool tw_layout_has_two_levels(const tw_layout *layout) {
    return layout->unit > layout->block;
}

static inline bool tw_layout_shares_bytes(const tw_layout *layout) {
    return layout->has_offsets && layout->bits == 2;
}

static inline size_t tw_layout_padded_inputs(const tw_layout *layout) {
    return tw_round_up(layout->inputs, tw_storage_is_integer(layout->storage) ? TW_STRIP : 1);
}

/* Inputs `first` to `end` of an integer panel. The rest are where its parts begin in the panel. */
typedef struct tw_section {
    size_t first, end;
    size_t scales, offsets, block_scales, block_offsets, lines, next;
} tw_section;

/* Gives an empty section after the last. */
static inline tw_section tw_layout_next_section(const tw_layout *layout, const tw_section *before) {
    const size_t left = tw_layout_padded_inputs(layout) - before->end;
    const size_t count = left < TW_MAX_SECTION ? left : TW_SECTION;
    const size_t blocks = layout->block ? count >> __builtin_ctz(layout->block) : 0;
    const size_t units = layout->block ? count >> __builtin_ctz(layout->unit) : 0;
    const size_t unit_bytes = units * sizeof(uint16_t[TW_PANEL]);
    const size_t block_bytes = tw_layout_has_two_levels(layout) ? blocks * TW_PANEL : 0;
    const bool apart = layout->has_offsets && !tw_layout_shares_bytes(layout);
    tw_section section = {.first = before->end, .end = before->end + count, .scales = before->next};
    section.offsets = section.scales + unit_bytes;
    section.block_scales = section.offsets + (layout->has_offsets ? unit_bytes : 0);
    section.block_offsets = section.block_scales + (apart ? block_bytes : 0);
    section.lines = section.block_offsets + block_bytes;
    section.next = section.lines + count / TW_STRIP * layout->bits * TW_LINE_BYTES;
    return section;
}

static inline tw_section tw_layout_first_section(const tw_layout *layout) {
    const size_t header = layout->block ? 0 : 1 + (size_t)layout->has_zero_points;
    return tw_layout_next_section(layout, &(tw_section){.next = header * sizeof(float[TW_PANEL])});
}

#define TW_EACH_SECTION(section, layout)                                                           \
    for (tw_section section = tw_layout_first_section(layout); (section).first < (section).end;    \
         (section) = tw_layout_next_section(layout, &(section)))

static inline size_t tw_section_strip(const tw_layout *layout, const tw_section *section,
                                      size_t input) {
    return section->lines + (input - section->first) / TW_STRIP * layout->bits * TW_LINE_BYTES;
}

size_t tw_layout_panel_size(const tw_layout *layout);

/* One output's weights in one section: value = scale * (integer - bias) - offset, by blocks. */
typedef struct tw_section_weights {
    uint8_t integers[TW_MAX_SECTION];
    float scales[TW_MAX_SECTION / TW_MIN_BLOCK], offsets[TW_MAX_SECTION / TW_MIN_BLOCK];
    size_t block;
} tw_section_weights;

void tw_panel_read_section(const tw_layout *layout, const uint8_t *panel, const tw_section *section,
                           size_t output, tw_section_weights *weights);

/* One output's values in one section, which floats have too for this purpose. Gives their count. */
size_t tw_panel_read(const tw_layout *layout, const uint8_t *panel, const tw_section *section,
                     size_t output, float *values);

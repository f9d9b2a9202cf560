/* Reads gpubuild's shader packs, in C99 or C++. MIT license.
 *
 *     gpubuild_pack pack;
 *     gpubuild_shader shader;
 *     if (gpubuild_pack_open(&pack, bytes, size) == GPUBUILD_PACK_OK &&
 *         gpubuild_pack_find(&pack, "shaders/sky.frag", "main", "SHADOWS=1", "xe2", &shader))
 *         create_module(shader.code, shader.size);
 *
 * It allocates nothing, and never reads outside the buffer, whatever it contains. Every returned
 * pointer points into the buffer. Any number of threads may search one pack.
 */
#ifndef GPUBUILD_PACK_H
#define GPUBUILD_PACK_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define GPUBUILD_PACK_VERSION 1

typedef enum gpubuild_pack_status {
    GPUBUILD_PACK_OK,
    GPUBUILD_PACK_NOT_A_PACK,
    GPUBUILD_PACK_OTHER_VERSION,
    GPUBUILD_PACK_DAMAGED,   /* or truncated */
    GPUBUILD_PACK_MISALIGNED /* the buffer must be aligned to 4 bytes */
} gpubuild_pack_status;

typedef struct gpubuild_pack {
    const unsigned char *bytes;
    uint32_t size, count, strings_size; /* `count` is the number of shaders */
} gpubuild_pack;

typedef struct gpubuild_shader {
    const uint32_t *code;
    size_t size; /* in bytes */
    const char *source, *entry, *permutation, *target, *format, *stage;
} gpubuild_shader;

static inline uint32_t gpubuild_pack_word_(const unsigned char *bytes, size_t number) {
    const unsigned char *at = bytes + 4 * number;
    return (uint32_t)at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
}

/* Runs in constant time. After a failure, `pack` is empty. */
static inline gpubuild_pack_status gpubuild_pack_open(gpubuild_pack *pack, const void *data,
                                                      size_t size) {
    const unsigned char *bytes = (const unsigned char *)data;
    gpubuild_pack found;
    uint64_t strings_end;
    memset(pack, 0, sizeof *pack);
    if (!bytes || size < 8 || memcmp(bytes, "GPUBPACK", 8)) return GPUBUILD_PACK_NOT_A_PACK;
    if (size < 32) return GPUBUILD_PACK_DAMAGED;
    if (gpubuild_pack_word_(bytes, 2) != GPUBUILD_PACK_VERSION) return GPUBUILD_PACK_OTHER_VERSION;
    if ((uintptr_t)data % 4) return GPUBUILD_PACK_MISALIGNED;
    found.bytes = bytes;
    found.size = gpubuild_pack_word_(bytes, 4);
    found.count = gpubuild_pack_word_(bytes, 5);
    found.strings_size = gpubuild_pack_word_(bytes, 6);
    strings_end = 32 + 32 * (uint64_t)found.count + found.strings_size;
    if (found.size > size || strings_end > found.size || !found.strings_size ||
        bytes[strings_end - 1])
        return GPUBUILD_PACK_DAMAGED;
    *pack = found;
    return GPUBUILD_PACK_OK;
}

/* Reads every byte. Returns nonzero if the checksum matches. */
static inline int gpubuild_pack_verify(const gpubuild_pack *pack) {
    uint32_t table[256], crc, at, bit;
    if (!pack->bytes) return 0;
    for (at = 0; at < 256; at++) {
        for (crc = at, bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
        table[at] = crc;
    }
    for (crc = 0xFFFFFFFFu, at = 16; at < pack->size; at++)
        crc = crc >> 8 ^ table[(crc ^ pack->bytes[at]) & 255];
    return ~crc == gpubuild_pack_word_(pack->bytes, 3);
}

/* Gets shader `number`, from 0 to `count` - 1. Returns zero if it is absent or corrupt. */
static inline int gpubuild_pack_get(const gpubuild_pack *pack, uint32_t number,
                                    gpubuild_shader *shader) {
    const char *strings;
    uint32_t words[8];
    size_t n;
    memset(shader, 0, sizeof *shader);
    if (number >= pack->count) return 0;
    for (n = 0; n < 8; n++) {
        words[n] = gpubuild_pack_word_(pack->bytes, 8 + 8 * (size_t)number + n);
        if (n < 6 && words[n] >= pack->strings_size) return 0;
    }
    if (words[6] % 16 || words[6] > pack->size || words[7] > pack->size - words[6]) return 0;
    strings = (const char *)pack->bytes + 32 + 32 * (size_t)pack->count;
    shader->source = strings + words[0];
    shader->entry = strings + words[1];
    shader->permutation = strings + words[2];
    shader->target = strings + words[3];
    shader->format = strings + words[4];
    shader->stage = strings + words[5];
    shader->code = (const uint32_t *)(const void *)(pack->bytes + words[6]);
    shader->size = words[7];
    return 1;
}

/* An axis is one NAME=VALUE of a permutation. It ends at a comma that has no backslash. */
static inline size_t gpubuild_pack_axis_size_(const char *axis) {
    size_t size = 0;
    while (axis[size] && axis[size] != ',') size += axis[size] == '\\' && axis[size + 1] ? 2 : 1;
    return size;
}

static inline const char *gpubuild_pack_next_axis_(const char *axis) {
    axis += gpubuild_pack_axis_size_(axis);
    return *axis ? axis + 1 : axis;
}

static inline int gpubuild_pack_axis_order_(const char *a, const char *b) {
    size_t a_size = gpubuild_pack_axis_size_(a), b_size = gpubuild_pack_axis_size_(b);
    int order = memcmp(a, b, a_size < b_size ? a_size : b_size);
    return order ? order : (a_size > b_size) - (a_size < b_size);
}

/* The axes of `stored` are sorted. Those of `asked` are visited in ascending order. */
static inline int gpubuild_pack_permutation_order_(const char *stored, const char *asked) {
    const char *last = NULL;
    for (;; stored = gpubuild_pack_next_axis_(stored)) {
        const char *least = NULL, *axis;
        int order;
        for (axis = asked; *axis; axis = gpubuild_pack_next_axis_(axis))
            if ((!last || gpubuild_pack_axis_order_(axis, last) > 0) &&
                (!least || gpubuild_pack_axis_order_(axis, least) < 0))
                least = axis;
        if (!least || !*stored) return least ? -1 : *stored != 0;
        order = gpubuild_pack_axis_order_(stored, least);
        if (order) return order;
        last = least;
    }
}

/* Like gpubuild_pack_find, for any format of `emit`, such as "json" or "zebin". */
static inline int gpubuild_pack_find_format(const gpubuild_pack *pack, const char *source,
                                            const char *entry, const char *permutation,
                                            const char *target, const char *format,
                                            gpubuild_shader *shader) {
    int is_fallback;
    for (is_fallback = !target; is_fallback < 2; is_fallback++) {
        uint32_t low = 0, high = pack->count;
        while (low < high && gpubuild_pack_get(pack, low + (high - low) / 2, shader)) {
            int order = strcmp(shader->source, source);
            if (!order) order = strcmp(shader->entry, entry ? entry : "main");
            if (!order)
                order = gpubuild_pack_permutation_order_(shader->permutation,
                                                         permutation ? permutation : "");
            if (!order) order = strcmp(shader->target, is_fallback ? "generic" : target);
            if (!order) order = strcmp(shader->format, format);
            if (!order) return 1;
            if (order < 0) low += (high - low) / 2 + 1;
            else high = low + (high - low) / 2;
        }
    }
    memset(shader, 0, sizeof *shader);
    return 0;
}

/* Finds the SPIR-V for `target`, or else for "generic". Returns zero if neither exists.
 * `permutation` is like "QUALITY=LOW,SHADOWS=1", in any order.
 * NULL stands for the entry "main", for no permutation, and for the target "generic". */
static inline int gpubuild_pack_find(const gpubuild_pack *pack, const char *source,
                                     const char *entry, const char *permutation,
                                     const char *target, gpubuild_shader *shader) {
    return gpubuild_pack_find_format(pack, source, entry, permutation, target, "spv", shader);
}

#endif

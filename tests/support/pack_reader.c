/* pack_reader PACK SOURCE ENTRY PERMUTATION TARGET FORMAT: prints what it finds.
 * pack_reader PACK SECONDS: reads each way of cutting it short and of spoiling a byte of its index,
 * and then, for so long, packs with several words of the index changed. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "gpubuild_pack.h"

static unsigned char original[1 << 20];
static volatile size_t sink;

/* From a block of just this size, so that the sanitiser sees any read outside it. */
static int passes_for_whole(size_t size, size_t at, int change) {
    unsigned char *bytes = (unsigned char *)memcpy(malloc(size), original, size);
    gpubuild_pack pack;
    gpubuild_shader shader, again;
    uint32_t number;
    int is_whole;
    if (change) bytes[at] ^= (unsigned char)change;
    gpubuild_pack_open(&pack, bytes, size);
    for (number = 0; number < pack.count; number++) {
        if (!gpubuild_pack_get(&pack, number, &shader)) continue;
        sink += strlen(shader.stage) + (shader.size >= 4 ? shader.code[shader.size / 4 - 1] : 0);
        gpubuild_pack_find(&pack, shader.source, shader.entry, shader.permutation, "x", &again);
    }
    is_whole = gpubuild_pack_verify(&pack);
    free(bytes);
    return is_whole;
}

static void fuzz(size_t size, size_t index_words, double seconds) {
    static unsigned char whole[sizeof original];
    memcpy(whole, original, size);
    while (clock() < seconds * CLOCKS_PER_SEC) {
        int changes;
        for (changes = 1 + rand() % 6; changes; changes--) {
            unsigned char *at = original + 4 * (2 + rand() % (index_words - 2));
            uint32_t near = gpubuild_pack_word_(at, 0) + rand() % 65 - 32, any = rand();
            uint32_t words[] = {near, any, ~any, any % size, size - any % 40, -(any % 40), 0x5C2C5C2C};
            memcpy(at, &words[rand() % 7], 4);
        }
        passes_for_whole(rand() % 8 ? size : rand() % size, 0, 0);
        memcpy(original, whole, size);
    }
}

int main(int argc, char **argv) {
    size_t size = fread(original, 1, sizeof original, fopen(argv[1], "rb")), at;
    gpubuild_pack pack;
    gpubuild_shader shader;
    int unnoticed = 0;
    if (gpubuild_pack_open(&pack, original, size) || !passes_for_whole(size, 0, 0)) return 2;
    if (argc > 3) {
        if (!gpubuild_pack_find_format(&pack, argv[2], argv[3], argv[4], argv[5], argv[6], &shader))
            return 1;
        return fwrite(shader.code, 1, shader.size, stdout) != shader.size;
    }
    for (at = 0; at < size; at++) unnoticed += passes_for_whole(at, 0, 0);
    for (at = 0; at < 32 + 32 * pack.count + pack.strings_size; at++)
        unnoticed += passes_for_whole(size, at, 16) + passes_for_whole(size, at, 255);
    fuzz(size, 8 + 8 * pack.count + pack.strings_size / 4, atof(argv[2]));
    return unnoticed != 0;
}

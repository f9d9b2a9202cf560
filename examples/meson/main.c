/* scale PACK FILE [TARGET]: finds a shader in PACK and writes it to FILE. */
#include <stdio.h>
#include <stdlib.h>

#include "gpubuild_pack.h"

static void *read_all(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    long end = file && !fseek(file, 0, SEEK_END) ? ftell(file) : -1;
    void *bytes = end > 0 && !fseek(file, 0, SEEK_SET) ? malloc((size_t)end) : NULL;
    *size = bytes ? fread(bytes, 1, (size_t)end, file) : 0;
    if (file) fclose(file);
    return bytes;
}

int main(int argc, char **argv) {
    gpubuild_pack pack;
    gpubuild_shader shader;
    size_t size = 0;
    void *bytes = argc > 2 ? read_all(argv[1], &size) : NULL;
    FILE *file;
    if (gpubuild_pack_open(&pack, bytes, size) != GPUBUILD_PACK_OK || !gpubuild_pack_verify(&pack)) {
        fputs("usage: scale build/shaders/shaders.pack FILE [TARGET]\n", stderr);
        return 1;
    }
    if (!gpubuild_pack_find(&pack, "scale.comp", "main", "BIASED=1", argv[3], &shader)) return 1;
    printf("%s for %s: %zu bytes\n", shader.source, shader.target, shader.size);
    file = fopen(argv[2], "wb");
    return !file || fwrite(shader.code, 1, shader.size, file) != shader.size || fclose(file);
}

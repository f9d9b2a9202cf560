/* scale FILE [TARGET]: finds a shader in the bundle and writes it to FILE. */
#include <stdio.h>

#include "shaders.h"

int main(int argc, char **argv) {
    gpubuild_shader shader;
    FILE *file;
    if (!shaders_find("scale.comp", "main", "BIASED=1", argc > 2 ? argv[2] : NULL, &shader)) return 1;
    printf("%s for %s: %zu bytes\n", shader.source, shader.target, shader.size);
    if (argc < 2) return 0;
    file = fopen(argv[1], "wb");
    return !file || fwrite(shader.code, 1, shader.size, file) != shader.size || fclose(file);
}

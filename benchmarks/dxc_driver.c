/* A minimal `dxc` for hlsl.py: dxc_driver LIBRARY OUTPUT SOURCE OPTION... [-- OUTPUT SOURCE ...] */
#include <dlfcn.h>
#include <locale.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

typedef struct { uint32_t a; uint16_t b, c; uint8_t d[8]; } Guid;
typedef struct { const void *data; size_t size; uint32_t encoding; } Buffer;
typedef struct { void **vtable; } Object;

static const Guid CLSID_COMPILER = {0x73e22d93, 0xe6ce, 0x47f3, {0xb5, 0xbf, 0xf0, 0x66, 0x4f, 0x39, 0xc1, 0xb0}};
static const Guid CLSID_UTILS = {0x6245d6af, 0x66e0, 0x48fd, {0x80, 0xb4, 0x4d, 0x27, 0x17, 0x96, 0x74, 0x8c}};
static const Guid IID_COMPILER = {0x228b4687, 0x5a6a, 0x4730, {0x90, 0x0c, 0x97, 0x02, 0xb2, 0x20, 0x3f, 0x54}};
static const Guid IID_UTILS = {0x4605c4cb, 0x2019, 0x492a, {0xad, 0xa4, 0x65, 0xf2, 0x0b, 0xb7, 0xd6, 0x7f}};
static const Guid IID_RESULT = {0x58346cda, 0xdde7, 0x4497, {0x94, 0x61, 0x6f, 0x87, 0xaf, 0x5e, 0x06, 0x59}};

/* Indices into the vtables of IDxcBlob, IDxcCompiler3, IDxcUtils and IDxcResult. */
enum { RELEASE = 2, GET_POINTER = 3, GET_SIZE = 4, COMPILE = 3, LOAD_FILE = 7, CREATE_INCLUDE_HANDLER = 9,
       GET_STATUS = 3, GET_RESULT = 4, GET_ERRORS = 5 };

#define METHOD(object, index, result, ...) ((result (*)(Object *, ##__VA_ARGS__))(object)->vtable[index])

static Buffer get_content(Object *blob) {
    return (Buffer){METHOD(blob, GET_POINTER, void *)(blob), METHOD(blob, GET_SIZE, size_t)(blob), 0};
}

int main(int argc, char **argv) {
    setlocale(LC_ALL, "C.UTF-8");
    void *library = argc > 3 ? dlopen(argv[1], RTLD_LAZY) : NULL;
    if (!library) return fprintf(stderr, "cannot load DXC\n"), 2;
    int (*create_instance)(const Guid *, const Guid *, Object **) = dlsym(library, "DxcCreateInstance");
    Object *compiler, *utils, *include_handler, *source, *result, *blob;
    create_instance(&CLSID_COMPILER, &IID_COMPILER, &compiler);
    create_instance(&CLSID_UTILS, &IID_UTILS, &utils);
    METHOD(utils, CREATE_INCLUDE_HANDLER, int, Object **)(utils, &include_handler);
    wchar_t **arguments = calloc(argc, sizeof *arguments);
    for (int index = 2; index < argc; index++) {
        const char *output_path = argv[index++];
        int argument_count = 0, status;
        for (; index < argc && strcmp(argv[index], "--"); index++) {
            size_t length = strlen(argv[index]) + 1;
            mbstowcs(arguments[argument_count++] = calloc(length, sizeof(wchar_t)), argv[index], length);
        }
        if (METHOD(utils, LOAD_FILE, int, wchar_t *, void *, Object **)(utils, arguments[0], NULL, &source) < 0)
            return fprintf(stderr, "cannot read %ls\n", arguments[0]), 1;
        Buffer text = get_content(source);
        METHOD(compiler, COMPILE, int, Buffer *, wchar_t **, int, Object *, const Guid *, Object **)(
            compiler, &text, arguments, argument_count, include_handler, &IID_RESULT, &result);
        METHOD(result, GET_STATUS, int, int *)(result, &status);
        METHOD(result, status < 0 ? GET_ERRORS : GET_RESULT, int, Object **)(result, &blob);
        FILE *file = status < 0 ? stderr : fopen(output_path, "wb");
        Buffer content = get_content(blob);
        fwrite(content.data, 1, content.size, file);
        if (status < 0) return 1;
        fclose(file);
        METHOD(blob, RELEASE, int)(blob);
        METHOD(result, RELEASE, int)(result);
    }
    return 0;
}

/* Hot reload from a running `gpubuild watch` or daemon, for C99 and C++. MIT license.
 *
 *     gpubuild watch --address-file build/gpubuild.address
 *
 *     gpubuild_client client;
 *     gpubuild_event event;
 *     gpubuild_open(&client, "build/gpubuild.address");
 *     ...once a frame:
 *     while (gpubuild_poll(&client, &event, 0)) {
 *         if (event.kind == GPUBUILD_OUTPUT) queue_reload(client.out, event.path);
 *         if (event.kind == GPUBUILD_READY || event.kind == GPUBUILD_IDLE) swap_queued_shaders();
 *     }
 *
 * The client connects whenever gpubuild is running, and each connection starts with an OUTPUT for
 * every existing output. All functions are static. On Windows, link ws2_32.
 */
#ifndef GPUBUILD_CLIENT_H
#define GPUBUILD_CLIENT_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef _WIN32
#include <winsock2.h>
typedef SOCKET gpubuild_socket;
#else
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>
typedef int gpubuild_socket;
#endif

#define GPUBUILD_MAX_TEXT 4096       /* bytes in a field of an event; a longer one is truncated */
#define GPUBUILD_MAX_LINE (16 << 20) /* a longer event ends the connection */

typedef enum gpubuild_kind {
    GPUBUILD_CONNECTED,
    GPUBUILD_OUTPUT,
    GPUBUILD_REMOVED,
    GPUBUILD_DIAGNOSTIC,
    GPUBUILD_IDLE,
    GPUBUILD_DISCONNECTED,
    GPUBUILD_READY /* the outputs named by gpubuild_prioritize are current */
} gpubuild_kind;

/* Text is UTF-8, and empty where the event has no such field. */
typedef struct gpubuild_event {
    gpubuild_kind kind;
    char path[GPUBUILD_MAX_TEXT];    /* OUTPUT, REMOVED: relative to the client's `out` */
    char file[GPUBUILD_MAX_TEXT];    /* DIAGNOSTIC */
    char message[GPUBUILD_MAX_TEXT]; /* DIAGNOSTIC */
    char severity[16];               /* DIAGNOSTIC */
    int line;                        /* DIAGNOSTIC; 0 if unknown */
    int ok;                          /* IDLE: nothing is failing */
    const char *json;                /* for gpubuild_field; valid until the next poll */
    int interface_changed;           /* OUTPUT: its bindings, layouts or locations differ */
} gpubuild_event;

typedef struct gpubuild_client {
    char out[GPUBUILD_MAX_TEXT]; /* the output directory, once connected */
    /* The rest is private. */
    char address_file[GPUBUILD_MAX_TEXT], id[80];
    gpubuild_socket socket;
    int is_open, is_greeted;
    time_t last_connect_time;
    char *buffer, *priority_request;
    size_t start, end, capacity;
} gpubuild_client;

/* Returns the end of the JSON value or key that starts at `at`. */
static inline const char *gpubuild_skip_value_(const char *at) {
    int depth = 0, quoted = 0;
    for (; *at; at++) {
        if (quoted) {
            if (*at == '\\' && at[1]) at++;
            else if (*at == '"') quoted = 0;
        } else if (*at == '"') quoted = 1;
        else if (*at == '{' || *at == '[') depth++;
        else if (!depth && strchr(",:}]", *at)) break;
        else if (*at == '}' || *at == ']') depth--;
    }
    return at;
}

/* Decodes the \u escape at `*at` into `bytes`, and returns their count. */
static inline size_t gpubuild_unescape_(const char **at, unsigned char *bytes) {
    unsigned code = 0, low = 0;
    int used = 0;
    size_t count, n;
    if (sscanf(*at, "\\u%4x%n", &code, &used) != 1) used = 2;
    *at += used;
    if (code >> 10 == 0x36 && sscanf(*at, "\\u%4x%n", &low, &used) == 1) {
        code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
        *at += used;
    }
    if (code < 0x80 || code >> 8 == 0xdc) { /* the latter is a raw byte of a file name */
        bytes[0] = (unsigned char)code;
        return 1;
    }
    count = code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (n = count - 1; n; n--, code >>= 6) bytes[n] = (unsigned char)(0x80 | (code & 0x3f));
    bytes[0] = (unsigned char)((0xf00 >> count) | code);
    return count;
}

static inline void gpubuild_decode_string_(const char *at, char *text, size_t size) {
    static const char letters[] = "bfnrt", characters[] = "\b\f\n\r\t";
    size_t length = 0;
    while (*at && *at != '"') {
        unsigned char bytes[4];
        size_t count = 1;
        if (at[0] == '\\' && at[1] == 'u') count = gpubuild_unescape_(&at, bytes);
        else if (at[0] == '\\' && at[1]) {
            const char *letter = strchr(letters, at[1]);
            bytes[0] = (unsigned char)(letter ? characters[letter - letters] : at[1]);
            at += 2;
        } else bytes[0] = (unsigned char)*at++;
        if (length + count >= size) break;
        memcpy(text + length, bytes, count);
        length += count;
    }
    text[length] = 0;
}

/* Copies a field of a JSON object to `text`: a string decoded, anything else verbatim, so that
 * "permutation" can be searched in turn. Returns 0, with empty text, if the field is absent. */
static inline int gpubuild_field(const char *json, const char *key, char *text, size_t size) {
    const char *at = strchr(json, '{');
    size_t length = strlen(key);
    if (!size) return 0;
    text[0] = 0;
    while (at && (*at == '{' || *at == ',')) {
        const char *name = at + 1 + strspn(at + 1, " "), *value = gpubuild_skip_value_(name);
        if (*value != ':') break;
        value += 1 + strspn(value + 1, " ");
        at = gpubuild_skip_value_(value);
        if (*name == '"' && !strncmp(name + 1, key, length) && name[length + 1] == '"') {
            if (*value == '"') gpubuild_decode_string_(value + 1, text, size);
            else snprintf(text, size, "%.*s", (int)(at - value), value);
            return 1;
        }
    }
    return 0;
}

/* Sleeps while there is no connection. */
static inline int gpubuild_wait_(gpubuild_client *client, int milliseconds) {
#ifdef _WIN32
    WSAPOLLFD descriptor = {client->socket, POLLRDNORM, 0};
    if (client->is_open) return WSAPoll(&descriptor, 1, milliseconds) > 0;
    Sleep((DWORD)milliseconds);
    return 0;
#else
    struct pollfd descriptor = {client->socket, POLLIN, 0};
    return poll(&descriptor, client->is_open ? 1 : 0, milliseconds) > 0;
#endif
}

static inline void gpubuild_disconnect_(gpubuild_client *client) {
#ifdef _WIN32
    if (client->is_open) closesocket(client->socket);
#else
    if (client->is_open) close(client->socket);
#endif
    client->is_open = client->is_greeted = 0;
    client->start = client->end = 0;
}

/* Disconnects if `text` cannot be sent. */
static inline void gpubuild_send_(gpubuild_client *client, const char *text) {
    size_t length = text ? strlen(text) : 0;
    int flags = 0;
#ifdef MSG_NOSIGNAL
    flags = MSG_NOSIGNAL;
#endif
    while (length && client->is_open) {
        long count = send(client->socket, text, (unsigned)length, flags);
        if (count <= 0) gpubuild_disconnect_(client);
        else text += count, length -= (size_t)count;
    }
}

/* Makes at most one attempt per second. */
static inline void gpubuild_connect_(gpubuild_client *client) {
    char address[GPUBUILD_MAX_TEXT], port[16], token[80], request[160];
    struct sockaddr_in server;
    FILE *file;
    if (client->last_connect_time == time(NULL)) return;
    client->last_connect_time = time(NULL);
    if (!(file = fopen(client->address_file, "rb"))) return;
    address[fread(address, 1, sizeof address - 1, file)] = 0;
    fclose(file);
    if (!gpubuild_field(address, "port", port, sizeof port)) return;
    gpubuild_field(address, "token", token, sizeof token);
    gpubuild_field(address, "id", client->id, sizeof client->id);
    memset(&server, 0, sizeof server);
    server.sin_family = AF_INET;
    server.sin_port = htons((unsigned short)atoi(port));
    server.sin_addr.s_addr = htonl(0x7f000001);
    client->socket = socket(AF_INET, SOCK_STREAM, 0);
    client->is_open = client->socket != (gpubuild_socket)-1;
    if (!client->is_open) return;
#ifndef _WIN32
    fcntl(client->socket, F_SETFD, FD_CLOEXEC);
#endif
    snprintf(request, sizeof request, "{\"token\":\"%s\",\"request\":\"events\"}\n", token);
    if (connect(client->socket, (struct sockaddr *)&server, sizeof server))
        gpubuild_disconnect_(client);
    gpubuild_send_(client, request);
    gpubuild_send_(client, client->priority_request);
}

/* Returns 0 if the connection has ended. */
static inline int gpubuild_receive_(gpubuild_client *client) {
    long count;
    if (client->start) {
        memmove(client->buffer, client->buffer + client->start, client->end - client->start);
        client->end -= client->start;
        client->start = 0;
    }
    if (client->end == client->capacity) {
        size_t capacity = client->capacity ? 2 * client->capacity : 65536;
        char *grown = capacity > GPUBUILD_MAX_LINE ? NULL : (char *)realloc(client->buffer, capacity);
        if (!grown) return 0;
        client->buffer = grown;
        client->capacity = capacity;
    }
    count = recv(client->socket, client->buffer + client->end,
                 (unsigned)(client->capacity - client->end), 0);
    if (count > 0) client->end += (size_t)count;
    return count > 0;
}

/* Returns 0 for an unknown kind of event. */
static inline int gpubuild_parse_(const char *json, gpubuild_event *event) {
    static const char *const kinds[] = {"hello", "output", "removed", "diagnostic", "idle"};
    char word[16];
    int kind;
    event->json = json;
    gpubuild_field(json, "path", event->path, sizeof event->path);
    gpubuild_field(json, "file", event->file, sizeof event->file);
    gpubuild_field(json, "message", event->message, sizeof event->message);
    gpubuild_field(json, "severity", event->severity, sizeof event->severity);
    event->line = gpubuild_field(json, "line", word, sizeof word) ? atoi(word) : 0;
    event->ok = gpubuild_field(json, "ok", word, sizeof word) && !strcmp(word, "true");
    gpubuild_field(json, "interface_changed", word, sizeof word);
    event->interface_changed = !strcmp(word, "true");
    gpubuild_field(json, "event", word, sizeof word);
    for (kind = 0; kind < GPUBUILD_DISCONNECTED && strcmp(word, kinds[kind]);) kind++;
    event->kind = strcmp(word, "ready") ? (gpubuild_kind)kind : GPUBUILD_READY;
    return event->kind != GPUBUILD_DISCONNECTED;
}

/* `address_file` need not exist yet. */
static inline void gpubuild_open(gpubuild_client *client, const char *address_file) {
#ifdef _WIN32
    WSADATA details;
    WSAStartup(MAKEWORD(2, 2), &details);
#endif
    memset(client, 0, sizeof *client);
    snprintf(client->address_file, sizeof client->address_file, "%s", address_file);
}

/* Names the `count` outputs that the engine has loaded, replacing any previous list. After a save
 * they are built first, and GPUBUILD_READY follows once they are current. The list is copied, and
 * is sent again on each connection. Returns 0 if memory is exhausted. */
static inline int gpubuild_prioritize(gpubuild_client *client, const char *const *paths,
                                      size_t count) {
    static const char prefix[] = "{\"request\":\"prioritize\",\"paths\":[";
    size_t size = sizeof prefix + 3, index;
    const char *at;
    char *request, *end;
    for (index = 0; index < count; index++) size += 6 * strlen(paths[index]) + 3;
    if (!(request = (char *)malloc(size))) return 0;
    memcpy(request, prefix, sizeof prefix);
    end = request + sizeof prefix - 1;
    for (index = 0; index < count; index++) {
        if (index) *end++ = ',';
        *end++ = '"';
        for (at = paths[index]; *at; at++) {
            unsigned code = (unsigned char)*at;
            if (code < 0x20 || code == '"' || code == '\\') end += snprintf(end, 7, "\\u%04x", code);
            else *end++ = *at;
        }
        *end++ = '"';
    }
    memcpy(end, "]}\n", 4);
    free(client->priority_request);
    client->priority_request = request;
    gpubuild_send_(client, request);
    return 1;
}

/* Returns 1 and the next event, or 0 if none arrives within `milliseconds`, which may be 0. */
static inline int gpubuild_poll(gpubuild_client *client, gpubuild_event *event, int milliseconds) {
    char id[sizeof client->id];
    int was_greeted;
    if (!client->is_open) gpubuild_connect_(client);
    for (;;) {
        size_t unread = client->end - client->start;
        char *line = unread ? client->buffer + client->start : NULL;
        char *end = unread ? (char *)memchr(line, '\n', unread) : NULL;
        if (!end) {
            if (!gpubuild_wait_(client, milliseconds)) return 0;
            if (!gpubuild_receive_(client)) break;
            continue;
        }
        *end = 0;
        client->start += (size_t)(end - line) + 1;
        if (!client->is_greeted) { /* another program may have the port by now */
            if (!gpubuild_field(line, "id", id, sizeof id) || strcmp(id, client->id)) break;
            gpubuild_field(line, "out", client->out, sizeof client->out);
            client->is_greeted = 1;
        }
        if (gpubuild_parse_(line, event)) return 1;
    }
    was_greeted = client->is_greeted;
    gpubuild_disconnect_(client);
    gpubuild_parse_("{}", event);
    event->kind = GPUBUILD_DISCONNECTED;
    return was_greeted;
}

static inline void gpubuild_close(gpubuild_client *client) {
    gpubuild_disconnect_(client);
    free(client->buffer);
    free(client->priority_request);
    client->buffer = client->priority_request = NULL;
    client->capacity = 0;
#ifdef _WIN32
    WSACleanup();
#endif
}

#endif

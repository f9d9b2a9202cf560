/* Prints the events that an engine receives. Each OUTPUT argument is built first after a save.
 *
 *     cc -I "$(python -m gpubuild.daemon)" listen.c -o listen
 *     gpubuild daemon start --address-file build/gpubuild.address
 *     ./listen build/gpubuild.address [OUTPUT...]
 */
#include "gpubuild_client.h"

int main(int count, char **arguments) {
    gpubuild_client client;
    gpubuild_event event;
    char stage[32];
    if (count < 2) {
        fprintf(stderr, "usage: listen ADDRESS_FILE [OUTPUT...]\n");
        return 2;
    }
    gpubuild_open(&client, arguments[1]);
    gpubuild_prioritize(&client, (const char *const *)arguments + 2, (size_t)count - 2);
    while (!fflush(stdout)) {
        if (!gpubuild_poll(&client, &event, 250)) continue;
        switch (event.kind) {
        case GPUBUILD_CONNECTED: printf("connected %s\n", client.out); break;
        case GPUBUILD_OUTPUT:
            gpubuild_field(event.json, "stage", stage, sizeof stage);
            printf("load %s (%s)\n", event.path, stage);
            break;
        case GPUBUILD_REMOVED: printf("unload %s\n", event.path); break;
        case GPUBUILD_DIAGNOSTIC:
            printf("%s:%d: %s: %s\n", event.file, event.line, event.severity, event.message);
            break;
        case GPUBUILD_READY: printf("swap the prioritized shaders\n"); break;
        case GPUBUILD_IDLE: printf("swap%s\n", event.ok ? "" : ", though something fails"); break;
        case GPUBUILD_DISCONNECTED: printf("disconnected\n"); break;
        }
    }
    gpubuild_close(&client);
    return 0;
}

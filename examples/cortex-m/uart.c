/* The serial port. */
#include "driver.h"

enum { data = 0x4000c000, flags = 0x4000c018, control = 0x4000c030, transmitter_full = 1 << 5 };

static void start(void) { REGISTER(control) |= 0x101; /* The port, and its transmitter. */ }

RELINK_ENTRY(drivers, {"uart", start});

void print(const char *text) {
    for (; *text; text++) {
        while (REGISTER(flags) & transmitter_full) continue;
        REGISTER(data) = (unsigned char)*text;
    }
}

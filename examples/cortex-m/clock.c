/* Feeds the serial port its clock, so it starts first. */
#include "driver.h"

static void start(void) { REGISTER(0x400fe104) |= 1; /* RCGC1: UART0 */ }

RELINK_ENTRY_AT(drivers, -1, {"clock", start});

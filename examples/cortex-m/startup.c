/* The vector table and the reset handler. It runs no constructors: lists need none. */
#include "driver.h"

extern char data_start[], data_end[], data_image[], bss_start[], bss_end[], stack_top[];
int main(void);

void reset(void) {
    for (char *to = data_start, *from = data_image; to != data_end;) *to++ = *from++;
    for (char *to = bss_start; to != bss_end;) *to++ = 0;
    main();
    REGISTER(0xe000ed0c) = 0x05fa0004; /* AIRCR: a reset, which ends QEMU under -no-reboot. */
    for (;;) continue;
}

__attribute__((used, section(".vectors"))) static const struct {
    void *stack;
    void (*reset)(void);
} vectors = {stack_top, reset};

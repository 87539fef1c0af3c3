/* Start-up code for board.ld. QEMU exits with 0 if main returns 0, and with 1 otherwise or after a fault. */
#include "board.h"

typedef void function(void);
extern volatile char data_image[], data_start[], data_end[], bss_start[], bss_end[], stack_top[];
extern function *__init_array_start[], *__init_array_end[];
int main(void);

static void semihost(int operation, const void *argument) {
    register int r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

void say(const char *text) { semihost(4, text); }

static void stop(int status) { semihost(0x18, (void *)(status ? 0x20023 : 0x20026)); }

static void fault(void) {
    say("fault\n");
    stop(1);
}

void reset(void) {
#ifdef __ARM_FP
    *(volatile unsigned *)0xe000ed88 |= 15 << 20;
#endif
    for (int index = 0; index < data_end - data_start; index++) data_start[index] = data_image[index];
    for (int index = 0; index < bss_end - bss_start; index++) bss_start[index] = 0;
    for (function **entry = __init_array_start; entry < __init_array_end; entry++) (*entry)();
    stop(main());
}

__attribute__((section(".vectors"), used)) static function *const vectors[] = {(function *)stack_top, reset, fault, fault};

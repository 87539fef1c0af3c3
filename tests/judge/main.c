/* Runs a generated program or library, and prints the value of each feature. */

#include <valgrind/valgrind.h>

int printf(const char *, ...);
int _Unwind_Backtrace(int (*)(void *, void *), void *);
int unit_entry(int (*)(int));

static int count_frame(void *context, void *count) {
    ++*(int *)count;
    return 0;
}

/* Debuggers stop here. The depth shows whether every caller can be unwound. */
int visit(int value) {
    int depth = 0;
    _Unwind_Backtrace(count_frame, &depth);
    printf("value %d at depth %d\n", value, depth);
    VALGRIND_PRINTF_BACKTRACE("visit\n");
    return value;
}

int main(void) {
    printf("total %d\n", unit_entry(visit));
    return 0;
}

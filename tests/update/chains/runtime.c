/* The fixed part of every generated program. It prints all that the generated part does. */

typedef void (*action)(void);
struct entry { int unit, stamp; const action *actions; };

int printf(const char *, ...);
int _Unwind_Backtrace(int (*)(void *, void *), void *);
void zz_Root0(void);
extern struct entry __start_entries[] __attribute__((weak)), __stop_entries[] __attribute__((weak));

static int count_frame(void *context, void *count) {
    ++*(int *)count;
    return 0;
}

/* The depth shows whether every caller can be unwound. */
int enter(const char *label, int stamp, int *done) {
    int depth = 0;
    _Unwind_Backtrace(count_frame, &depth);
    printf("enter %s: %d, depth %d\n", label ? label : "the header", stamp, depth);
    return !(*done)++;
}

void note(int number) { printf("note %d\n", number); }

/* Counting up shows whether all users share one variable. */
void show(int *variable) { printf("variable %d\n", variable ? (*variable)++ : -1); }

void walk(const action *actions) {
    while (actions && *actions) (*actions++)();
}

/* Calls nothing, since linkers may put the constructors and entries of members in any order. */
void announce(int unit, int stamp, const action *actions) {
    int count = 0;
    while (actions[count]) count++;
    printf("unit%d announces %d with %d\n", unit, stamp, count);
}

int main(void) {
    for (struct entry *entry = __start_entries; entry != __stop_entries; entry++)
        announce(entry->unit, entry->stamp, entry->actions);
    zz_Root0();
    return 0;
}

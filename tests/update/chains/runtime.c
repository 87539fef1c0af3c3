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

#ifdef HAS_SCRIPT
extern struct entry steps_start[], steps_middle[], steps_end[], steps_limit[], sized_start[], sized_end[];
extern struct entry zz_Marker0[] __attribute__((weak)), zz_Marker1[] __attribute__((weak));
void root_alias(void) __attribute__((weak));

/* The scripts name these sections, so they must exist. */
__attribute__((used, retain, section("sized"), aligned(8))) static struct entry first_sized = {1};
__attribute__((used, retain, section(".data"))) static int some_data = 1;
__attribute__((used, retain, section(".bss"))) static int some_zeros;

static void list(struct entry *start, struct entry *end, int mark_count) {
    struct entry *volatile marks[] = {steps_middle, zz_Marker0, zz_Marker1};
    printf("%d entries\n", (int)(end - start));
    for (struct entry *entry = start; entry <= end; entry++) {
        for (int mark = 0; mark < mark_count; mark++)
            if (entry == marks[mark]) printf("mark %d\n", mark);
        if (entry == end) break;
        if (entry->actions) announce(entry->unit, entry->stamp, entry->actions);
        else printf("filler %d\n", entry->unit);
    }
}

static void show_scripts(void) {
    action volatile alias = root_alias;
    list(steps_start, steps_end, 3);
    list(sized_start, sized_end, 0);
    printf("SIZEOF gives %d more, and the alias is %d\n", (int)(steps_limit - steps_end), alias ? alias == zz_Root0 : -1);
}
#endif

int main(void) {
#ifdef HAS_SCRIPT
    show_scripts();
#endif
    for (struct entry *entry = __start_entries; entry != __stop_entries; entry++)
        announce(entry->unit, entry->stamp, entry->actions);
    zz_Root0();
    return 0;
}

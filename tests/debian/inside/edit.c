/* What an edit adds to an object. If undoing the edit leaves any of it behind, the program traps as it starts, or
   has a dynamic symbol that GNU ld's lacks. */

extern int getppid(void) __attribute__((weak));
extern int edit_import(void) __attribute__((weak));

const char *edit_strings[] = {"a string of the edit", "%s\n"};
static volatile int edit_zeros[40];

int edit_export(int index) { return edit_zeros[index] + getppid() + edit_import() + edit_strings[index][0]; }

__attribute__((constructor)) static void edit_constructor(void) {
    edit_export(0);
    __builtin_trap();
}

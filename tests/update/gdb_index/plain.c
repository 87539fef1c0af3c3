struct point { int x, y; enum inner { INNER } inner; } origin = {3, 4};
typedef struct { unsigned long long wide; } unnamed;
static volatile unnamed file_variable;
extern struct file { int flags; } *stdout;
int labelled(void) __asm__("label");
int labelled(void) { return 0; }
#if VERSION < 3
enum outdated_enum { OUTDATED_IN_C } outdated_in_c;
#endif
static NOINLINE int file_function(void) {
    static volatile int function_variable;
    return function_variable + file_variable.wide;
}
int from_c(void) { return file_function() + !stdout; }

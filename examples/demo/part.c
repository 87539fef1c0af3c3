// One part of a large program. The Makefile compiles it many times, each with another PART.

#include <string.h>

#define JOIN_(kind, part, n) kind##_##part##_##n
#define JOIN(kind, part, n) JOIN_(kind, part, n)
#define NAME(kind, n) JOIN(kind, PART, n)

#define DEFINE(n)                                                    \
  struct NAME(record, n) { long calls; const char *name; };          \
  struct NAME(record, n) NAME(state, n) = {0, "step " #n};           \
  long NAME(step, n)(long x) {                                       \
    return x + ++NAME(state, n).calls + strlen(NAME(state, n).name); \
  }
#define CALL(n) x = NAME(step, n)(x);

#define TEN(f, n) f(n##0) f(n##1) f(n##2) f(n##3) f(n##4) f(n##5) f(n##6) f(n##7) f(n##8) f(n##9)
#define FIFTY(f, n) TEN(f, n##0) TEN(f, n##1) TEN(f, n##2) TEN(f, n##3) TEN(f, n##4)
#define ALL(f) FIFTY(f, 1) FIFTY(f, 2) FIFTY(f, 3) FIFTY(f, 4) FIFTY(f, 5) FIFTY(f, 6) FIFTY(f, 7) FIFTY(f, 8)

ALL(DEFINE)

extern long total;

__attribute__((constructor)) static void run_part(void) {
  long x = 0;
  ALL(CALL)
  total += x;
}

/* The operators. No other module names anything here. */
#include "calculator.h"

static long add(long a, long b) { return a + b; }
static long subtract(long a, long b) { return a - b; }
static long multiply(long a, long b) { return a * b; }

RELINK_ENTRY(operators, {'+', 1, add});
RELINK_ENTRY(operators, {'-', 1, subtract});
RELINK_ENTRY(operators, {'*', 2, multiply});

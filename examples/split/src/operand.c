/* A number, or an expression in parentheses. */
#include "calculator.h"
#include <stdlib.h>
#include <string.h>

long read_operand(const char **text) {
    *text += strspn(*text, " ");
    if (**text != '(') return strtol(*text, (char **)text, 10);
    ++*text;
    long value = read_expression(text, 0);
    if (**text == ')') ++*text;
    return value;
}

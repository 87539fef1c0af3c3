/* Operands joined by operators. */
#include "calculator.h"
#include <string.h>

static const struct binary_operator *operator_for(char sign) {
    RELINK_FOR_EACH(operators, it) {
        if (it->sign == sign) return it;
    }
    return NULL;
}

long read_expression(const char **text, int least_precedence) {
    long value = read_operand(text);
    for (;;) {
        *text += strspn(*text, " ");
        const struct binary_operator *next = operator_for(**text);
        if (!next || next->precedence < least_precedence) return value;
        ++*text;
        value = next->apply(value, read_expression(text, next->precedence + 1));
    }
}

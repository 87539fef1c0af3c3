/* A calculator in four modules. Two of them call each other, and one is reached only through a list. */
#pragma once
#include <relink/list.h>

struct binary_operator {
    char sign;
    int precedence;
    long (*apply)(long, long);
};
RELINK_LIST(operators, struct binary_operator);

/* Each reads from `*text` and moves it past what was read. */
long read_expression(const char **text, int least_precedence);
long read_operand(const char **text);

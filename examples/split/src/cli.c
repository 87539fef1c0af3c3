/* Prints the value of each argument. */
#include "calculator.h"
#include <stdio.h>

int main(int count, char **arguments) {
    for (int i = 1; i < count; i++) {
        const char *text = arguments[i];
        printf("%ld\n", read_expression(&text, 0));
    }
    return 0;
}

#include "../src/calculator.h"
#include <relink/test.h>

static long value_of(const char *text) { return read_expression(&text, 0); }

UTEST(calculator, every_operator_is_listed) { ASSERT_EQ(3, (int)RELINK_COUNT(operators)); }
UTEST(calculator, products_come_first) { ASSERT_EQ(14, value_of("2 + 3 * 4")); }
UTEST(calculator, differences_group_to_the_left) { ASSERT_EQ(5, value_of("10 - 3 - 2")); }
UTEST(calculator, parentheses) { ASSERT_EQ(14, value_of("2 * (3 + 4)")); }

/* Part of relink/test.h: what both forms of `utest_main` share. */

/* Runs one index of a test, and returns one of the three UTEST_TEST_ values. */
RELINK_TEST_FUNCTION_ int relink_test_call(const struct relink_test *test, int index) {
    int result = UTEST_TEST_PASSED;
    if (test->guard) test->guard(test->body, &result, (size_t)index);
    else test->body(&result, (size_t)index);
    return result == UTEST_TEST_PASSED || result == UTEST_TEST_SKIPPED ? result : UTEST_TEST_FAILURE;
}

RELINK_TEST_FUNCTION_ const char *relink_test_label_of(int result) {
    return result == UTEST_TEST_PASSED ? "       OK " : result == UTEST_TEST_SKIPPED ? "  SKIPPED " : "  FAILED  ";
}

RELINK_TEST_FUNCTION_ int relink_test_is_disabled(const char *name) {
    return !strncmp(name, "DISABLED_", 9) || strstr(name, ".DISABLED_");
}

#define RELINK_TEST_HOLDS_NONE_ "this program holds none\nhint: most linkers drop the tests in a static library. " \
                                "Link with Relink, or pass --whole-archive\n"

/* `totals` counts the tests by result. */
RELINK_TEST_FUNCTION_ void relink_test_print_totals(const unsigned long *totals) {
    printf("[==========] %lu passed, %lu failed, %lu skipped\n", totals[UTEST_TEST_PASSED], totals[UTEST_TEST_FAILURE],
           totals[UTEST_TEST_SKIPPED]);
}

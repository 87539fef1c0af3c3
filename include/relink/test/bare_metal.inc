/* Part of relink/test.h: `utest_main` for firmware. It runs the tests in the list's order, and only prints.
 *
 * Start-up code often calls `main` with rubbish for arguments, so they are ignored. `relink test --runner`
 * chooses tests by filling in the plan in a copy of the image, and reads the lines that are printed here.
 * crates/runner/src/image.rs is its side. */

struct relink_test_plan {
    char mark[sizeof "RELINK_TEST_PLAN:" - 1];
    /* '-' runs all that are not disabled, 'L' lists the tests, and 'R' runs those that are chosen. */
    char mode;
    /* A position in the listing, lowest byte first, and a bit for each test from there on. */
    unsigned char first[4], chosen[64];
};

RELINK_TEST_FUNCTION_ int relink_test_is_planned(const struct relink_test_plan *plan, const char *name, uint32_t position) {
    int i;
    if (plan->mode != 'R') return plan->mode == 'L' || !relink_test_is_disabled(name);
    for (i = 0; i < 4; i++) position -= (uint32_t)plan->first[i] << 8 * i;
    return position / 8 < sizeof plan->chosen && (plan->chosen[position / 8] >> position % 8 & 1);
}

RELINK_TEST_FUNCTION_ void relink_test_announce(const char *label, const struct relink_test *test, int index) {
    printf(test->count < 0 ? "[%s] %s" : "[%s] %s/%d", label, test->name, index);
}

/* So that a crash leaves the test's name behind. */
RELINK_TEST_FUNCTION_ void relink_test_end_line(void) {
    printf("\n");
    fflush(stdout);
}

/* Counts the planned tests. Given `totals`, also runs or lists them. */
RELINK_TEST_FUNCTION_ unsigned long relink_test_walk(const struct relink_test_plan *plan, unsigned long *totals) {
    const struct relink_test *test;
    relink_cursor cursor = RELINK_CURSOR(relink_tests);
    unsigned long count = 0;
    uint32_t position = 0;
    int index, result;
    while ((test = RELINK_NEXT(relink_tests, &cursor))) {
        for (index = 0; index < (test->count < 0 ? 1 : test->count); index++) {
            if (!relink_test_is_planned(plan, test->name, position++)) continue;
            count++;
            if (!totals) continue;
            if (plan->mode == 'L') {
                relink_test_announce("   TEST   ", test, index);
                printf("\t%s\t%ld", test->file, (long)test->line);
            } else {
                relink_test_announce(" RUN      ", test, index);
                relink_test_end_line();
                result = relink_test_call(test, index);
                totals[result]++;
                relink_test_announce(relink_test_label_of(result), test, index);
            }
            relink_test_end_line();
        }
    }
    return count;
}

/* Returns 0 if no test failed, and 1 if one did or if none ran. */
RELINK_TEST_FUNCTION_ int utest_main(RELINK_TEST_UNUSED_ int argc, RELINK_TEST_UNUSED_ const char *const argv[]) {
    static const struct relink_test_plan stored = {
        {'R', 'E', 'L', 'I', 'N', 'K', '_', 'T', 'E', 'S', 'T', '_', 'P', 'L', 'A', 'N', ':'}, '-', {0}, {0}};
    /* Through a volatile pointer, so that the compiler does not take the bytes as it wrote them. */
    const struct relink_test_plan *volatile plan = &stored;
    unsigned long totals[3] = {0, 0, 0}, count = relink_test_walk(plan, UTEST_NULL);
    if (plan->mode == 'L') {
        printf("[==========] %lu listed\n", relink_test_walk(plan, totals));
    } else if (count) {
        printf("[==========] Running %lu test%s\n", count, count == 1 ? "" : "s");
        relink_test_walk(plan, totals);
        relink_test_print_totals(totals);
    } else {
        printf("error: no test ran: %s", RELINK_COUNT(relink_tests) ? "all are disabled\n" : RELINK_TEST_HOLDS_NONE_);
    }
    fflush(stdout);
    return !count || totals[UTEST_TEST_FAILURE];
}

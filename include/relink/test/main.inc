/* Part of relink/test.h: `utest_main`, which picks tests and runs them in this process. */

/* A test, or one index of a test. */
struct relink_test_case {
    const struct relink_test *test;
    char *indexed_name;
    char *log;
    uint64_t nanoseconds;
    int index, result, has_run;
};

RELINK_TEST_FUNCTION_ const char *relink_test_name(const struct relink_test_case *one) {
    return one->indexed_name ? one->indexed_name : one->test->name;
}

/* Ends a run that cannot be made. */
RELINK_TEST_FUNCTION_ void relink_test_refuse(const char *problem, const char *detail) {
    fprintf(stderr, "error: %s%s\n", problem, detail);
    exit(2);
}

RELINK_TEST_FUNCTION_ void *relink_test_allocate(size_t count, size_t size) {
    void *memory = calloc(count + 1, size);
    if (!memory) relink_test_refuse("out of memory", "");
    return memory;
}

#include "junit.inc"
#include "serve.inc"

RELINK_TEST_FUNCTION_ int relink_test_by_line(const void *a, const void *b) {
    const struct relink_test_case *x = (const struct relink_test_case *)a, *y = (const struct relink_test_case *)b;
    if (x->test->line != y->test->line) return x->test->line < y->test->line ? -1 : 1;
    return x->test == y->test ? x->index - y->index : strcmp(x->test->name, y->test->name);
}

/* All but the first `skipped` tests: files in link order, and each file's tests in source order. */
RELINK_TEST_FUNCTION_ struct relink_test_case *relink_test_collect(size_t skipped, size_t *count) {
    const struct relink_test *test;
    size_t room = 0, size = 0, seen = 0, first, end;
    int index;
    relink_cursor cursor = RELINK_CURSOR(relink_tests);
    while ((test = RELINK_NEXT(relink_tests, &cursor))) room += test->count < 0 ? 1 : (size_t)test->count;
    struct relink_test_case *cases = (struct relink_test_case *)relink_test_allocate(room, sizeof *cases);
    cursor = RELINK_CURSOR(relink_tests);
    while ((test = RELINK_NEXT(relink_tests, &cursor))) {
        if (seen++ < skipped) continue;
        if (test->count < 0) cases[size++].test = test;
        for (index = 0; index < test->count; index++, size++) {
            size_t length = strlen(test->name) + sizeof "/2147483647";
            cases[size].test = test;
            cases[size].index = index;
            cases[size].indexed_name = (char *)relink_test_allocate(length, 1);
            snprintf(cases[size].indexed_name, length, "%s/%d", test->name, index);
        }
    }
    /* A compiler may emit one file's entries in any order. */
    for (first = end = 0; first < size; first = end) {
        int is_sorted = 1;
        for (end++; end < size && !strcmp(cases[end].test->file, cases[first].test->file); end++)
            is_sorted &= cases[end - 1].test->line <= cases[end].test->line;
        if (!is_sorted) qsort(cases + first, end - first, sizeof *cases, relink_test_by_line);
    }
    *count = size;
    return cases;
}

/* Whether `name` matches one of the patterns, which colons separate and a minus sign ends. */
RELINK_TEST_FUNCTION_ int relink_test_matches(const char *patterns, const char *name) {
    for (;;) {
        const char *end = patterns + strcspn(patterns, ":-"), *at = name, *star = NULL, *star_end = NULL;
        while (*at) {
            if (patterns < end && *patterns == '*') star = ++patterns, star_end = at;
            else if (patterns < end && (*patterns == '?' || *patterns == *at)) patterns++, at++;
            else if (star) patterns = star, at = ++star_end;
            else break;
        }
        while (patterns < end && *patterns == '*') patterns++;
        if (!*at && patterns == end) return 1;
        if (*end != ':') return 0;
        patterns = end + 1;
    }
}

RELINK_TEST_FUNCTION_ int relink_test_is_wanted(const char *filter, const char *name) {
    const char *minus = strchr(filter, '-');
    if (minus && relink_test_matches(minus + 1, name)) return 0;
    return !*filter || minus == filter || relink_test_matches(filter, name);
}

struct relink_test_options {
    const char *filter, *report;
    int help, list, list_by_set, run_disabled, shuffle, fail_fast, brief, mixed_units, colour;
    unsigned long seed, rounds, shard, shards;
};

/* The value of the last `flag=VALUE`, "" for a bare flag, or else the variable, or else `otherwise`.
 * Arguments that nothing asks for are left to the program. */
RELINK_TEST_FUNCTION_ const char *relink_test_option(int argc, const char *const *argv, const char *flag,
                                                     const char *variable, const char *otherwise) {
    size_t length = flag ? strlen(flag) : 0;
    while (flag && --argc > 0) {
        if (strncmp(argv[argc], flag, length)) continue;
        if (argv[argc][length] == '=') return argv[argc] + length + 1;
        if (!argv[argc][length]) return "";
    }
    const char *value = variable ? getenv(variable) : NULL;
    return value && *value ? value : otherwise;
}

RELINK_TEST_FUNCTION_ int relink_test_is_on(const char *value) {
    return value && *value != '0' && *value != 'f' && *value != 'F';
}

RELINK_TEST_FUNCTION_ unsigned long relink_test_number(const char *text, const char *problem) {
    char *end;
    errno = 0;
    unsigned long number = strtoul(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || errno) relink_test_refuse(problem, text);
    return number;
}

RELINK_TEST_FUNCTION_ uint64_t relink_test_now(void) {
#if defined(RELINK_TEST_POSIX_) && (defined(CLOCK_MONOTONIC) || defined(TIME_UTC))
    struct timespec now;
#ifdef CLOCK_MONOTONIC
    clock_gettime(CLOCK_MONOTONIC, &now);
#else
    timespec_get(&now, TIME_UTC);
#endif
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
#else
    return (uint64_t)clock() * (1000000000 / CLOCKS_PER_SEC);
#endif
}

RELINK_TEST_FUNCTION_ void relink_test_read_options(struct relink_test_options *options, int argc, const char *const *argv) {
#define RELINK_TEST_GET_(flag, variable, otherwise) relink_test_option(argc, argv, flag, variable, otherwise)
#define RELINK_TEST_ON_(flag, variable) relink_test_is_on(RELINK_TEST_GET_(flag, variable, NULL))
    options->help = RELINK_TEST_ON_("--help", NULL);
    options->list = RELINK_TEST_ON_("--list-tests", NULL);
    options->list_by_set = RELINK_TEST_ON_("--gtest_list_tests", NULL);
    options->mixed_units = RELINK_TEST_ON_("--enable-mixed-units", NULL);
    options->run_disabled = RELINK_TEST_ON_("--gtest_also_run_disabled_tests", "GTEST_ALSO_RUN_DISABLED_TESTS");
    options->fail_fast = RELINK_TEST_ON_("--gtest_fail_fast", "GTEST_FAIL_FAST");
    options->brief = RELINK_TEST_ON_("--gtest_brief", "GTEST_BRIEF");
    const char *filter = RELINK_TEST_GET_(NULL, "TESTBRIDGE_TEST_ONLY", "");
    options->filter = RELINK_TEST_GET_("--filter", NULL, RELINK_TEST_GET_("--gtest_filter", "GTEST_FILTER", filter));

    const char *rounds = RELINK_TEST_GET_("--gtest_repeat", "GTEST_REPEAT", "1");
    options->rounds = strcmp(rounds, "-1") ? relink_test_number(rounds, "not a count of repeats: ") : ~0ul;

    const char *order = RELINK_TEST_GET_("--random-order", NULL, NULL);
    const char *seed = order && *order ? order : RELINK_TEST_GET_("--gtest_random_seed", "GTEST_RANDOM_SEED", "0");
    options->shuffle = order || RELINK_TEST_ON_("--gtest_shuffle", "GTEST_SHUFFLE");
    options->seed = relink_test_number(seed, "not a seed: ");
    if (options->shuffle && !options->seed && seed != order)
        options->seed = (unsigned long)((relink_test_now() + (uint64_t)time(NULL)) % 99999 + 1);

    const char *shard = RELINK_TEST_GET_(NULL, "GTEST_SHARD_INDEX", NULL);
    const char *shards = RELINK_TEST_GET_(NULL, "GTEST_TOTAL_SHARDS", NULL);
    options->shard = shard ? relink_test_number(shard, "GTEST_SHARD_INDEX is not a number: ") : 0;
    options->shards = shards ? relink_test_number(shards, "GTEST_TOTAL_SHARDS is not a number: ") : 1;
    if (!shard != !shards || options->shard >= options->shards)
        relink_test_refuse("sharding needs GTEST_TOTAL_SHARDS, and a GTEST_SHARD_INDEX below it", "");

    const char *report = RELINK_TEST_GET_("--gtest_output", "GTEST_OUTPUT", "");
    if (!*report || options->list_by_set) report = RELINK_TEST_GET_(NULL, "XML_OUTPUT_FILE", NULL);
    else if (!strcmp(report, "xml")) report = "test_detail.xml";
    else if (!strncmp(report, "xml:", 4)) report += 4;
    else relink_test_refuse("the report can only be xml or xml:PATH (relink test writes JSON), not ", report);
    options->report = RELINK_TEST_GET_("--output", NULL, report);

    const char *colour = RELINK_TEST_GET_("--gtest_color", "GTEST_COLOR", "auto");
    options->colour = strcmp(colour, "auto") && *colour != 'n' && relink_test_is_on(colour);
#ifdef RELINK_TEST_POSIX_
    if (!strcmp(colour, "auto")) options->colour = !RELINK_TEST_GET_(NULL, "NO_COLOR", NULL) && isatty(1);
#endif
#undef RELINK_TEST_ON_
#undef RELINK_TEST_GET_
}

/* GoogleTest's layout has a line for each set, and its tests indented below. */
RELINK_TEST_FUNCTION_ void relink_test_list(const struct relink_test_options *options,
                                            const struct relink_test_case *cases, size_t count) {
    const char *previous = "";
    size_t i;
    for (i = 0; i < count; i++) {
        const char *name = relink_test_name(&cases[i]);
        size_t set = options->list_by_set ? strcspn(name, ".") + 1 : 0;
        if (!relink_test_is_wanted(options->filter, name)) continue;
        if (strncmp(previous, name, set)) printf("%.*s\n", (int)set, name);
        printf("%s%s\n", set ? "  " : "", name + set);
        previous = name;
    }
}

/* Puts the cases to run in `chosen`, and counts them. If there are none, says why. */
RELINK_TEST_FUNCTION_ size_t relink_test_choose(const struct relink_test_options *options, struct relink_test_case *cases,
                                                size_t count, struct relink_test_case **chosen) {
    size_t i, matching = 0, enabled = 0, size = 0;
    for (i = 0; i < count; i++) {
        const char *name = relink_test_name(&cases[i]);
        if (!relink_test_is_wanted(options->filter, name)) continue;
        matching++;
        if (!options->run_disabled && relink_test_is_disabled(name)) continue;
        if (enabled++ % options->shards == options->shard) chosen[size++] = &cases[i];
    }
    if (size && matching > enabled) printf("[ DISABLED ] %lu not run\n", (unsigned long)(matching - enabled));
    if (size && options->rounds) return size;
    fputs("error: no test ran: ", stderr);
    if (!count) fputs(RELINK_TEST_HOLDS_NONE_, stderr);
    else if (!matching) fprintf(stderr, "none of the %lu matches %s\n", (unsigned long)count, options->filter);
    else if (!enabled) fputs("all are disabled\nhint: pass --gtest_also_run_disabled_tests\n", stderr);
    else if (!size) fprintf(stderr, "shard %lu gets none of the %lu\n", options->shard, (unsigned long)enabled);
    else fputs("the count of repeats is 0\n", stderr);
    return 0;
}

/* The generator is our own, so that a seed gives the same order on every platform. */
RELINK_TEST_FUNCTION_ void relink_test_shuffle(struct relink_test_case **cases, size_t count, uint64_t *state) {
    for (; count > 1; count--) {
        *state = *state * 6364136223846793005ull + 1442695040888963407ull;
        size_t other = (size_t)((*state >> 32) % count);
        struct relink_test_case *last = cases[count - 1];
        cases[count - 1] = cases[other];
        cases[other] = last;
    }
}

RELINK_TEST_FUNCTION_ void relink_test_label(const struct relink_test_options *options, int result, const char *label) {
    if (options->colour) printf("\033[%dm[%s]\033[0m ", result == UTEST_TEST_PASSED ? 32 : result == UTEST_TEST_SKIPPED ? 33 : 31, label);
    else printf("[%s] ", label);
}

/* A test that calls exit(0) must not make the run pass. The children that it forks may. */
RELINK_TEST_UNUSED_ static const char *relink_test_running;
#ifdef RELINK_TEST_POSIX_
RELINK_TEST_UNUSED_ static int relink_test_process;
#endif
RELINK_TEST_FUNCTION_ void relink_test_at_exit(void) {
#ifdef RELINK_TEST_POSIX_
    if (getpid() != relink_test_process) return;
#endif
    if (!relink_test_running) return;
    printf("[  FAILED  ] %s ended the program. relink test would have run the rest\n", relink_test_running);
    fflush(NULL);
    _Exit(1);
}

RELINK_TEST_FUNCTION_ void relink_test_run_one(const struct relink_test_options *options, struct relink_test_case *one) {
    static const char *const units[] = {"ns", "us", "ms", "s"};
    struct relink_test_digits digits;
    struct relink_test_log *log = relink_test_current_log;
    const char *name = relink_test_name(one);
    if (!options->brief) {
        relink_test_label(options, UTEST_TEST_PASSED, " RUN      ");
        puts(name);
    }
    /* So that a crash leaves the test's name behind, and a fork does not print it twice. */
    fflush(stdout);
    if (log) log->size = 0;
    relink_test_running = name;
    uint64_t start = relink_test_now();
    int result = relink_test_call(one->test, one->index), unit = 0;
    uint64_t elapsed = relink_test_now() - start;
    relink_test_running = NULL;

    /* Over several rounds, the first failure stands. */
    one->has_run = 1;
    one->nanoseconds += elapsed;
    if (one->result != UTEST_TEST_FAILURE) {
        one->result = result;
        free(one->log);
        one->log = log && log->size ? (char *)memcpy(relink_test_allocate(log->size, 1), log->text, log->size) : NULL;
    }
    if (options->brief && result == UTEST_TEST_PASSED) return;
    for (; options->mixed_units && elapsed >= 10000 && unit < 3; unit++) elapsed /= 1000;
    relink_test_label(options, result, relink_test_label_of(result));
    printf("%s (%s%s)\n", name, relink_test_decimal(&digits, elapsed), units[unit]);
}

RELINK_TEST_FUNCTION_ void relink_test_touch(const char *path) {
    if (path && *path) fclose(relink_test_create(path, ""));
}

/* Returns the exit code. */
RELINK_TEST_FUNCTION_ int relink_test_run(const struct relink_test_options *options, const char *program,
                                          struct relink_test_case *cases, size_t count) {
    static struct relink_test_log log;
    unsigned long round, totals[3] = {0, 0, 0};
    size_t i;
    uint64_t random = options->seed;
    /* Created now, so that a bad path wastes no run and a crash leaves no stale report. */
    FILE *report = options->report ? relink_test_create(options->report, program) : NULL;
    const char *unfinished_mark = getenv("TEST_PREMATURE_EXIT_FILE");
    relink_test_touch(unfinished_mark);
    relink_test_touch(getenv("GTEST_SHARD_STATUS_FILE"));
    struct relink_test_case **chosen = (struct relink_test_case **)relink_test_allocate(count, sizeof *chosen);
    size_t size = relink_test_choose(options, cases, count, chosen);

#ifdef RELINK_TEST_POSIX_
    relink_test_process = getpid();
#endif
    atexit(relink_test_at_exit);
    if (size) printf("[==========] Running %lu test%s\n", (unsigned long)size, size == 1 ? "" : "s");
    if (size && options->shuffle) printf("[==========] Shuffled with --random-order=%lu\n", options->seed);
    relink_test_current_log = report ? &log : NULL;
    int must_stop = !size;
    for (round = 0; round < options->rounds && !must_stop; round++) {
        if (options->shuffle) relink_test_shuffle(chosen, size, &random);
        for (i = 0; i < size && !must_stop; i++) {
            relink_test_run_one(options, chosen[i]);
            must_stop = options->fail_fast && chosen[i]->result == UTEST_TEST_FAILURE;
        }
    }
    relink_test_current_log = NULL;
    free(chosen);

    for (i = 0; i < count; i++) totals[cases[i].result] += (unsigned)cases[i].has_run;
    if (size) relink_test_print_totals(totals);
    for (i = 0; i < count; i++) {
        if (cases[i].result != UTEST_TEST_FAILURE) continue;
        relink_test_label(options, UTEST_TEST_FAILURE, "  FAILED  ");
        puts(relink_test_name(&cases[i]));
    }
    fflush(stdout);
    if (report && !relink_test_write_junit(report, program, cases, count, totals))
        relink_test_refuse("cannot write ", options->report);
    if (unfinished_mark) remove(unfinished_mark);
    return !size || totals[UTEST_TEST_FAILURE];
}

/* Returns 0 if no test failed, and 1 if one did or if none ran. Exits with 2 on a bad option. */
RELINK_TEST_FUNCTION_ int utest_main(int argc, const char *const argv[]) {
    struct relink_test_options options;
    const char *at, *program = argc > 0 ? argv[0] : "tests";
    for (at = program; *at; at++)
        if (*at == '/' || *at == '\\') program = at + 1;
    int channel = relink_test_take_channel(), code = 0;
    size_t i, count;
    struct relink_test_case *cases = relink_test_collect(relink_test_load_library(), &count);
    relink_test_read_options(&options, argc, argv);
    if (channel >= 0) {
        code = relink_test_serve(channel, cases, count);
    } else if (options.help) {
        printf("Usage: %s [OPTION]...\n\n"
               "  --filter=PATTERNS      run the tests that match: set.*:other.name-set.slow\n"
               "  --list-tests           print their names instead\n"
               "  --output=FILE          write a JUnit report\n"
               "  --random-order[=SEED]  shuffle the tests\n"
               "  --enable-mixed-units   print times in s, ms or us where that is shorter\n"
               "  --help                 print this\n\n"
               "GoogleTest's sharding variables work too, and these of its --gtest_ flags: list_tests,\n"
               "filter, also_run_disabled_tests, output, shuffle, random_seed, repeat, fail_fast, brief\n"
               "and color. To run each test in a process of its own, use relink test.\n", program);
    } else if (options.list || options.list_by_set) {
        relink_test_list(&options, cases, count);
    } else {
        code = relink_test_run(&options, program, cases, count);
    }
    for (i = 0; i < count; i++) {
        free(cases[i].indexed_name);
        free(cases[i].log);
    }
    free(cases);
    return code;
}

/* Part of relink/test.h: the two things that `relink test` cannot do from outside a program, which
 * are to load a library into it and to fork it. Scheduling, time-outs, output and reports are all
 * its own. crates/runner/src/protocol.rs describes the messages. */
#ifdef __linux__

/* Under names of our own, because strict C hides some of these, and the others' headers would cost
 * every file time. `dlsym` is weak and stands in for `dlopen`, so that a program needs no -ldl and a
 * static one gets no warning. */
FILE *relink_test_fdopen(int, const char *) __asm__("fdopen");
int relink_test_setenv(const char *, const char *, int) __asm__("setenv");
int relink_test_unsetenv(const char *) __asm__("unsetenv");
int relink_test_waitpid(int, int *, int) __asm__("waitpid");
void *relink_test_dlsym(void *, const char *) __asm__("dlsym") __attribute__((weak));

/* The descriptor that leads to `relink test`, or -1. Programs that a test starts must not see it. */
RELINK_TEST_FUNCTION_ int relink_test_take_channel(void) {
    const char *text = getenv("RELINK_TEST_CHANNEL");
    int channel = text ? atoi(text) : -1;
    relink_test_unsetenv("RELINK_TEST_CHANNEL");
    return channel;
}

/* If this program is a driver, loads the test library, and counts the tests that are not its. */
RELINK_TEST_FUNCTION_ size_t relink_test_load_library(void) {
    enum { bind_now = 2 };
    const char *path = getenv("RELINK_TEST_LIBRARY");
    if (!path) return 0;
    size_t count = RELINK_COUNT(relink_tests);
    void *symbols[2] = {NULL, NULL};
    if (relink_test_dlsym) {
        symbols[0] = relink_test_dlsym(NULL, "dlopen");
        symbols[1] = relink_test_dlsym(NULL, "dlerror");
    }
    if (!symbols[0]) relink_test_refuse("a driver must be linked dynamically, and with -ldl before glibc 2.34", "");
    void *(*open_library)(const char *, int);
    char *(*last_error)(void);
    memcpy(&open_library, &symbols[0], sizeof open_library);
    memcpy(&last_error, &symbols[1], sizeof last_error);
    if (!open_library(path, bind_now)) {
        fprintf(stderr, "error: cannot load %s\nhint: a driver exports its code only if linked with -rdynamic\n", last_error());
        exit(2);
    }
    relink_test_unsetenv("RELINK_TEST_LIBRARY");
    return count;
}

RELINK_TEST_FUNCTION_ void relink_test_send(FILE *channel, uint32_t kind, uint32_t value) {
    uint32_t message[2] = {kind, value};
    fwrite(message, sizeof message, 1, channel);
    fflush(channel);
}

/* Gives a forked test the temporary folder that the runner made for it. A variable that `main` or the
 * project has set to something else keeps its value. */
RELINK_TEST_FUNCTION_ void relink_test_enter_own_folder(const char *shared, unsigned long fork_number) {
    static const char *const names[] = {"TMPDIR", "TEST_TMPDIR"};
    size_t i, room = strlen(shared) + sizeof ".18446744073709551615";
    char *own = (char *)relink_test_allocate(room, 1);
    snprintf(own, room, "%s.%lu", shared, fork_number);
    for (i = 0; i < 2; i++) {
        const char *value = getenv(names[i]);
        if (value && !strcmp(value, shared)) relink_test_setenv(names[i], own, 1);
    }
    free(own);
}

RELINK_TEST_FUNCTION_ int relink_test_serve(int descriptor, const struct relink_test_case *cases, size_t count) {
    enum { version = 1, list = 0, fork_only, fork_and_exit, run_here, ready, listing, result, ended };
    const struct relink_test_case *one;
    const char *folder = getenv("RELINK_TEST_FOLDER");
    unsigned long forks = 0;
    relink_test_unsetenv("RELINK_TEST_FOLDER");
    FILE *channel = relink_test_fdopen(descriptor, "w");
    if (!channel) relink_test_refuse("the connection to relink test is closed", "");
    /* A child must not repeat what is buffered, nor lose its own output when it crashes. */
    fflush(NULL);
    setvbuf(stdout, NULL, _IONBF, 0);
    relink_test_send(channel, ready, version);
    for (;;) {
        uint32_t request[2];
        ssize_t size = read(descriptor, request, sizeof request);
        if (size < 0 && errno == EINTR) continue;
        if (size != sizeof request) return 0;
        if (request[0] == list) {
            relink_test_send(channel, listing, (uint32_t)count);
            for (one = cases; one < cases + count; one++)
                fprintf(channel, "%s%c%s%c%ld%c", relink_test_name(one), 0, one->test->file, 0, (long)one->test->line, 0);
            fflush(channel);
            continue;
        }
        if (request[1] >= count) relink_test_refuse("the program changed while its tests ran", "");
        forks += request[0] != run_here;
        int child = request[0] == run_here ? 0 : fork();
        if (child < 0) relink_test_refuse("cannot fork: ", strerror(errno));
        if (child > 0) {
            int status = 0;
            while (relink_test_waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
            relink_test_send(channel, ended, (uint32_t)status);
            continue;
        }
        if (folder && request[0] != run_here) relink_test_enter_own_folder(folder, forks);
        int self = getpid();
        int outcome = relink_test_call(cases[request[1]].test, cases[request[1]].index);
        fflush(NULL);
        /* The test may have forked, and returned twice. */
        if (getpid() != self) _exit(outcome == UTEST_TEST_FAILURE);
        relink_test_send(channel, result, (uint32_t)outcome);
        if (ferror(channel)) {
            fputs("error: the test closed the descriptor that connects it to relink test\n", stderr);
            _exit(2);
        }
        if (request[0] == fork_only) _exit(0);
        if (request[0] == fork_and_exit) exit(0);
    }
}

#else
#define relink_test_take_channel() (-1)
#define relink_test_load_library() 0
#define relink_test_serve(channel, cases, count) 2
#endif

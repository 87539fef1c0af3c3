/* Part of relink/test.h: prints what a failed check saw.
 *
 * Every file of tests has its own copy, so a test library depends on nothing. That copy is compiled
 * with every such file, so it is kept short. */

#if !RELINK_TEST_BARE_METAL
/* Where `utest_main` collects a test's messages for its XML report: one pointer for all files. */
struct relink_test_log {
    size_t size;
    char text[16384];
};
#ifdef __cplusplus
extern "C" {
#endif
#ifdef _WIN32
#define RELINK_TEST_SHARED_ __declspec(selectany)
#else
#define RELINK_TEST_SHARED_ __attribute__((weak, visibility("default")))
#endif
extern RELINK_TEST_SHARED_ struct relink_test_log *relink_test_current_log;
RELINK_TEST_SHARED_ struct relink_test_log *relink_test_current_log = NULL;
#ifdef __cplusplus
}
#endif
#endif

#ifdef __MINGW32__
__attribute__((format(__MINGW_PRINTF_FORMAT, 1, 2)))
#elif defined(__GNUC__) || defined(__clang__)
__attribute__((format(printf, 1, 2)))
#endif
RELINK_TEST_FUNCTION_ void relink_test_say(const char *format, ...) {
    va_list values;
    va_start(values, format);
    vprintf(format, values);
    va_end(values);
    /* A failed check is often followed by a crash. */
    if (strchr(format, '\n')) fflush(stdout);
#if !RELINK_TEST_BARE_METAL
    struct relink_test_log *log = relink_test_current_log;
    if (!log) return;
    /* The size is read once, so threads that fail together can garble the text but not overrun it. */
    size_t size = log->size, room = sizeof log->text - size;
    va_start(values, format);
    size_t wanted = (size_t)vsnprintf(log->text + size, room, format, values);
    va_end(values);
    log->size = size + (wanted < room ? wanted : room - 1);
#endif
}

/* The decimal digits of `number`. Small C libraries cannot print 64 bits. */
struct relink_test_digits { char text[sizeof "18446744073709551615"]; };
RELINK_TEST_FUNCTION_ const char *relink_test_decimal(struct relink_test_digits *digits, uint64_t number) {
    char *at = digits->text + sizeof digits->text - 1;
    *at = 0;
    do *--at = (char)('0' + number % 10); while (number /= 10);
    return at;
}

/* With enough digits to tell any two values apart. */
#if RELINK_TEST_BARE_METAL || RELINK_TEST_FIRMWARE_
#include "floating.inc"
#else
RELINK_TEST_FUNCTION_ void relink_test_print_floating(const void *value, size_t size) {
    union {
        float single;
        double twice;
        long double extended;
    } number;
    memcpy(&number, value, size);
    if (size == sizeof(float)) relink_test_say("%.9g", number.single);
    else if (size == sizeof(double)) relink_test_say("%.17g", number.twice);
    else relink_test_say("%.21Lg", number.extended);
}
#endif

enum { relink_test_signed, relink_test_unsigned, relink_test_floating, relink_test_bits, relink_test_text, relink_test_object };

RELINK_TEST_FUNCTION_ void relink_test_print(int kind, const void *value, size_t size) {
    const unsigned char *bytes = (const unsigned char *)value;
    const uint16_t one = 1;
    size_t i, little_endian = *(const unsigned char *)&one;
    if (!value) {
        relink_test_say("NULL");
    } else if (kind == relink_test_text) {
        relink_test_say("\"");
        for (i = 0; i < size; i++) {
            if (bytes[i] == '"' || bytes[i] == '\\' || bytes[i] == '\n') relink_test_say("\\%c", bytes[i] == '\n' ? 'n' : bytes[i]);
            else relink_test_say(bytes[i] < ' ' || bytes[i] == 127 ? "\\x%02x" : "%c", bytes[i]);
        }
        relink_test_say("\"");
    } else if (kind == relink_test_object) {
        for (i = 0; i < size && i < 64; i++) relink_test_say("%02x ", bytes[i]);
        relink_test_say("(%lu bytes)", (unsigned long)size);
    } else if (kind == relink_test_floating) {
        relink_test_print_floating(value, size);
    } else {
        struct relink_test_digits digits;
        int is_negative = kind == relink_test_signed && bytes[little_endian ? size - 1 : 0] >= 128;
        uint64_t whole = is_negative ? ~(uint64_t)0 : 0;
        if (kind == relink_test_bits) relink_test_say("0x");
        for (i = 0; i < size; i++) {
            unsigned char byte = bytes[little_endian ? size - 1 - i : i];
            whole = whole << 8 | byte;
            if (kind == relink_test_bits) relink_test_say("%02x", byte);
        }
        if (kind != relink_test_bits)
            relink_test_say("%s%s", is_negative ? "-" : "", relink_test_decimal(&digits, is_negative ? 0 - whole : whole));
    }
}

RELINK_TEST_FUNCTION_ void relink_test_show(const char *label, int kind, const void *value, size_t size) {
    relink_test_say("  %s: ", label);
    relink_test_print(kind, value, size);
    relink_test_say("\n");
}

/* Marks the test as failed. `check` is the place, and the check as it was written. */
RELINK_TEST_FUNCTION_ void relink_test_fail(int *result, const char *check) {
    *result = UTEST_TEST_FAILURE;
    relink_test_say("%s\n", check);
}

RELINK_TEST_FUNCTION_ void relink_test_fail_values(int *result, const char *check, int kind, const void *left,
                                                   const void *right, size_t size) {
    relink_test_fail(result, check);
    relink_test_show(" left", kind, left, size);
    relink_test_show("right", kind, right, size);
}

RELINK_TEST_FUNCTION_ void relink_test_note(const char *message) {
    if (message && *message) relink_test_say("  message: %s\n", message);
}

RELINK_TEST_FUNCTION_ void relink_test_skip(int *result, const char *reason) {
    if (*result == UTEST_TEST_PASSED) *result = UTEST_TEST_SKIPPED;
    relink_test_say("skipped: %s\n", reason ? reason : "");
}

#ifdef RELINK_TEST_EXCEPTIONS_
/* Call it from a handler. */
RELINK_TEST_FUNCTION_ void relink_test_fail_exception(int *result, const char *check) {
    relink_test_fail(result, check);
    try {
        throw;
    } catch (const std::exception &exception) {
        relink_test_say("  threw: %s\n", exception.what());
    } catch (...) {
        relink_test_say("  threw: something that is not a std::exception\n");
    }
}

#define RELINK_TEST_CATCH_(result, call)                                                           \
    try {                                                                                          \
        call;                                                                                      \
    } catch (...) {                                                                                \
        relink_test_fail_exception(result, "failed: uncaught exception");                          \
    }

/* Each entry points to this, because the `main` that runs the test may be C. */
RELINK_TEST_FUNCTION_ void relink_test_guard(relink_test_body *body, int *result, size_t index) {
    RELINK_TEST_CATCH_(result, body(result, index))
}
#define RELINK_TEST_GUARD_ relink_test_guard
#else
#define RELINK_TEST_CATCH_(result, call) call;
#define RELINK_TEST_GUARD_ UTEST_NULL
#endif

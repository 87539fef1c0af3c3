/* Unit tests for C and C++, kept in a link-time list: nothing runs or allocates before `main`.
 *
 *     #include <relink/test.h>
 *     UTEST(math, adds) { ASSERT_EQ(2, 1 + 1); }
 *     UTEST_MAIN()                                  // once in a program; never in a test library
 *
 * This file declares tests and fixtures. test/checks.inc has the ASSERT_ and EXPECT_ macros, and
 * test/main.inc or test/bare_metal.inc runs them. Names that start with `relink_test` or end with `_`
 * are private. docs/testing.md is the manual. */
#ifndef RELINK_TEST_H
#define RELINK_TEST_H

#if defined(__cplusplus) && __cplusplus < 201103L && defined(__GNUC__)
#define RELINK_TEST_CXX98_
#elif !defined(__cplusplus) && (!defined(__STDC_VERSION__) || __STDC_VERSION__ < 199901L)
#define RELINK_TEST_C89_
#endif

/* Before C11 and C++11 the macros rest on extensions, and many suites ask clang for -Weverything.
 * Only a system header is spared those warnings. */
#if defined(__clang__) || defined(RELINK_TEST_CXX98_) || \
    (defined(__GNUC__) && !defined(__cplusplus) && (defined(RELINK_TEST_C89_) || __STDC_VERSION__ < 201112L))
#pragma GCC system_header
#endif

#include "list.h"

#include <errno.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
/* Suites for utest.h count on these too. */
#include <inttypes.h>
#include <limits.h>

#if defined(__unix__) || defined(__APPLE__)
#define RELINK_TEST_POSIX_
#include <sys/stat.h>
#include <unistd.h>
#elif defined(_WIN32)
#include <direct.h>
#endif

#if defined(__ELF__) && !defined(RELINK_TEST_POSIX_)
#define RELINK_TEST_FIRMWARE_ 1
#else
#define RELINK_TEST_FIRMWARE_ 0
#endif

/* With 1, `utest_main` needs no allocation, files, clock or arguments. */
#ifndef RELINK_TEST_BARE_METAL
#define RELINK_TEST_BARE_METAL RELINK_TEST_FIRMWARE_
#endif

#if defined(RELINK_TEST_C89_) && defined(__STRICT_ANSI__)
/* The C library has these, but hides them. */
int(snprintf)(char *, size_t, const char *, ...);
int(vsnprintf)(char *, size_t, const char *, va_list);
void _Exit(int);
#endif

#ifdef __cplusplus
#if __has_include(<exception>) /* A firmware toolchain may have no C++ library. */
#if defined(__cpp_exceptions) || defined(_CPPUNWIND)
#define RELINK_TEST_EXCEPTIONS_
#endif
/* Suites for utest.h count on <stdexcept>. The checks need only std::exception, and even the rest of
 * <exception> takes longer to compile than ten tests. */
#if __STDC_HOSTED__ && !defined(RELINK_TEST_NO_STDEXCEPT)
#include <stdexcept>
#elif defined(_GLIBCXX_RELEASE) && _GLIBCXX_RELEASE >= 7
#include <bits/exception.h>
#else
#include <exception>
#endif
#endif
#endif

/* The values of `*utest_result`. */
#define UTEST_TEST_PASSED 0
#define UTEST_TEST_FAILURE 1
#define UTEST_TEST_SKIPPED 2

/* clang warns within a system header's macros too, and of any use of what is marked as unused. */
#ifdef __clang__
#define RELINK_TEST_QUIET_ _Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Weverything\"")
#define RELINK_TEST_LOUD_ _Pragma("clang diagnostic pop")
#else
#define RELINK_TEST_QUIET_
#define RELINK_TEST_LOUD_
#endif

#if defined(__clang__)
#define RELINK_TEST_UNUSED_
#define RELINK_TEST_FUNCTION_ static __inline__
#elif defined(__GNUC__)
#define RELINK_TEST_UNUSED_ __attribute__((unused))
#define RELINK_TEST_FUNCTION_ RELINK_TEST_UNUSED_ static __inline__
#else
#define RELINK_TEST_UNUSED_ __pragma(warning(suppress : 4100))
#define RELINK_TEST_FUNCTION_ RELINK_TEST_UNUSED_ static inline
#endif

/* `relink test` reads these from test libraries: crates/sys/src/test_entry.rs has the same layout. */
typedef void relink_test_body(int *result, size_t index);
struct relink_test {
    const char *name;
    const char *file;
    relink_test_body *body;
    /* Calls the body and catches what it throws. Null in C. */
    void (*guard)(relink_test_body *body, int *result, size_t index);
    int32_t line;
    /* How many indices it runs with, or -1 if it has none. */
    int32_t count;
};
RELINK_LIST(relink_tests, struct relink_test);

/* The functions are shared by C and C++, and compare whatever types the user's checks do. */
#if defined(__GNUC__) || defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wfloat-equal"
#pragma GCC diagnostic ignored "-Wshadow"
#pragma GCC diagnostic ignored "-Wsign-compare"
#pragma GCC diagnostic ignored "-Wsign-conversion"
#pragma GCC diagnostic ignored "-Wconversion"
#pragma GCC diagnostic ignored "-Wdouble-promotion"
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#ifdef __cplusplus
#pragma GCC diagnostic ignored "-Wcast-qual"
#pragma GCC diagnostic ignored "-Wold-style-cast"
#pragma GCC diagnostic ignored "-Wzero-as-null-pointer-constant"
#else
#pragma GCC diagnostic ignored "-Wdeclaration-after-statement"
#endif
#endif
#include "test/report.inc"
#include "test/operands.inc"
#include "test/checks.inc"
#include "test/utest.inc"
#include "test/run.inc"
#if RELINK_TEST_BARE_METAL
#include "test/bare_metal.inc"
#else
#include "test/main.inc"
#endif
#ifndef __cplusplus
/* C does not convert a `char **` by itself. */
#define utest_main(argc, argv) RELINK_TEST_QUIET_ utest_main(argc, (const char *const *)(argv)) RELINK_TEST_LOUD_
#endif
#if defined(__GNUC__) || defined(__clang__)
#pragma GCC diagnostic pop
#endif

#define RELINK_TEST_ADD_(name, body, count)                                                        \
    RELINK_ENTRY(relink_tests, {name, __FILE__, body, RELINK_TEST_GUARD_, __LINE__, count})

/* The `_x_` keeps a_b.c apart from a.b_c. Only the outermost macro sees `set` and `name` as they
 * were written, so each one does its own pasting and quoting. */
#define UTEST(set, name)                                                                           \
    RELINK_TEST_QUIET_ static relink_test_body utest_##set##_x_##name;                             \
    RELINK_TEST_ADD_(#set "." #name, utest_##set##_x_##name, -1);                                  \
    static void utest_##set##_x_##name(RELINK_TEST_UNUSED_ int *utest_result,                      \
                                       RELINK_TEST_UNUSED_ size_t utest_no_index_) RELINK_TEST_LOUD_

/* A fixture is `struct fixture`, zeroed for each test. If its set-up fails or skips, neither the
 * test nor the tear-down runs. Otherwise the tear-down always does. */
#define UTEST_F_SETUP(fixture) RELINK_TEST_STEP_(fixture, utest_f_setup_##fixture, utest_no_index_)
#define UTEST_F_TEARDOWN(fixture) RELINK_TEST_STEP_(fixture, utest_f_teardown_##fixture, utest_no_index_)
#define UTEST_F(fixture, name)                                                                     \
    RELINK_TEST_WITH_FIXTURE_(fixture, #fixture "." #name, utest_f_setup_##fixture,                \
                              utest_##fixture##_x_##name, utest_f_teardown_##fixture, -1, utest_no_index_)

/* The same, once for each `utest_index` below `count`. */
#define UTEST_I_SETUP(fixture) RELINK_TEST_STEP_(fixture, utest_i_setup_##fixture, utest_index)
#define UTEST_I_TEARDOWN(fixture) RELINK_TEST_STEP_(fixture, utest_i_teardown_##fixture, utest_index)
#define UTEST_I(fixture, name, count)                                                              \
    RELINK_TEST_WITH_FIXTURE_(fixture, #fixture "." #name, utest_i_setup_##fixture,                \
                              utest_##fixture##_x_##name, utest_i_teardown_##fixture, count, utest_index)

#define RELINK_TEST_STEP_(fixture, function, index)                                                \
    RELINK_TEST_QUIET_                                                                             \
    RELINK_TEST_UNUSED_ static void function(RELINK_TEST_UNUSED_ int *utest_result,                \
                                             RELINK_TEST_UNUSED_ struct fixture *utest_fixture,    \
                                             RELINK_TEST_UNUSED_ size_t index) RELINK_TEST_LOUD_

#if defined(RELINK_TEST_CXX98_)
#define RELINK_TEST_ZERO_(fixture, variable)                                                       \
    struct utest_holder_ { struct fixture value; utest_holder_() : value() {} } utest_held_;       \
    struct fixture &variable = utest_held_.value
#elif defined(__cplusplus)
#define RELINK_TEST_ZERO_(fixture, variable) struct fixture variable{}
#else
#define RELINK_TEST_ZERO_(fixture, variable) struct fixture variable; memset(&variable, 0, sizeof variable)
#endif

#define RELINK_TEST_WITH_FIXTURE_(fixture, name, setup, body, teardown, count, index)              \
    RELINK_TEST_QUIET_ static void setup(int *, struct fixture *, size_t);                         \
    static void teardown(int *, struct fixture *, size_t);                                         \
    static void body(int *, struct fixture *, size_t);                                             \
    static void relink_test_around_##body(int *utest_result, size_t utest_index) {                 \
        RELINK_TEST_ZERO_(fixture, utest_fixture);                                                 \
        setup(utest_result, &utest_fixture, utest_index);                                          \
        if (*utest_result != UTEST_TEST_PASSED) return;                                            \
        RELINK_TEST_CATCH_(utest_result, body(utest_result, &utest_fixture, utest_index))          \
        teardown(utest_result, &utest_fixture, utest_index);                                       \
    }                                                                                              \
    RELINK_TEST_ADD_(name, relink_test_around_##body, count);                                      \
    RELINK_TEST_LOUD_ RELINK_TEST_STEP_(fixture, body, index)

#define UTEST_SKIP(reason)                                                                         \
    do {                                                                                           \
        relink_test_skip(utest_result, reason);                                                    \
        return;                                                                                    \
    } while (0)

/* There is no state to define. It is here for programs that have a `main` of their own. */
#define UTEST_STATE() struct relink_test

#if RELINK_TEST_BARE_METAL
#define UTEST_MAIN() RELINK_TEST_QUIET_ int main(void) { return utest_main(0, UTEST_NULL); } RELINK_TEST_LOUD_
#else
#define UTEST_MAIN() RELINK_TEST_QUIET_ int main(int argc, char **argv) { return utest_main(argc, argv); } RELINK_TEST_LOUD_
#endif

#endif

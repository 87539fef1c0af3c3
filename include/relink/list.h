/* Link-time lists for C and C++: many files add entries, with no central table.
 *
 *     RELINK_LIST(commands, struct command);              // in a header, at file or namespace scope
 *     RELINK_ENTRY(commands, {"help", show_help});        // in any file
 *     RELINK_ENTRY_AT(commands, -10, {"quit", quit});     // lower keys come first; the default is 0
 *     RELINK_FOR_EACH(commands, it) { puts(it->name); }   // `it` points to a const entry
 *
 * Reading every loaded module             Reading this module alone
 *   RELINK_FOR_EACH(name, it)               RELINK_MODULE_FOR_EACH(name, it)
 *   RELINK_FOR_EACH_REVERSE(name, it)       RELINK_MODULE_FOR_EACH_REVERSE(name, it)
 *   RELINK_COUNT(name)                      RELINK_MODULE_COUNT(name)
 *   RELINK_GET(name, index)                 RELINK_MODULE_GET(name, index)     null past the end
 *   RELINK_RANGE(name)                      RELINK_MODULE_RANGE(name)          C++
 *
 * C89 cannot declare a variable in a `for`, so it walks with a cursor:
 *
 *     relink_cursor cursor = RELINK_CURSOR(commands);     // or RELINK_MODULE_CURSOR
 *     while ((it = RELINK_NEXT(commands, &cursor))) puts(it->name);
 *
 * RELINK_INLINE_ENTRY(name, id, {...})      C++: one entry, however many files include it
 * RELINK_LOCAL_ENTRY(name, {...})           C: an entry inside a function. C++ needs no special form
 *
 * Both have an _AT form, with the key before the value. docs/lists.md is the manual, and
 * docs/list-format.md has the bytes. The folder list/ has a file for each mechanism. Names that start
 * with `relink_` or end with `_` are private, except `relink_cursor`. */
#ifndef RELINK_LIST_H
#define RELINK_LIST_H

#include <stddef.h>
#include <stdint.h>

#define RELINK_LIST_FORMAT 1

/* Before C11 and C++11, gcc and clang offer what these macros need as extensions, and -Wpedantic
 * accepts those only in a system header. */
#if defined(__GNUC__) && defined(__cplusplus) && __cplusplus < 201103L
#define RELINK_CXX98_
#pragma GCC system_header
#elif defined(__GNUC__) && !defined(__cplusplus) && (!defined(__STDC_VERSION__) || __STDC_VERSION__ < 201112L)
#pragma GCC system_header
#endif

/* ---- The choice of mechanism. Every file of a program must make the same one. ---- */

#if defined(RELINK_LIST_USE_TABLE)
#define RELINK_TABLE_
#elif defined(RELINK_LIST_USE_CONSTRUCTORS)
#define RELINK_CHAIN_
#elif defined(__ELF__) && defined(__GNUC__) && __SIZEOF_POINTER__ >= 4
#define RELINK_ELF_
#if defined(RELINK_LIST_USE_BARE_METAL) || defined(RELINK_LIST_USE_SORTED_SECTIONS) || \
    !(defined(__linux__) || defined(__unix__))
#define RELINK_BARE_METAL_
#else
#define RELINK_NOTES_
#endif
#elif defined(_WIN32) || (defined(__APPLE__) && defined(__MACH__))
#define RELINK_POOL_
#else
#define RELINK_CHAIN_
#endif

#include "list/compilers.inc"

/* What `relink lists` shows as an entry's source file. Define it as "" to keep paths out. */
#ifndef RELINK_LIST_FILE
#define RELINK_LIST_FILE __FILE__
#endif

/* Called instead of misreading a list. It must not return. */
#ifndef RELINK_LIST_FAIL
#if defined(RELINK_GNU_) && (!__STDC_HOSTED__ || defined(RELINK_BARE_METAL_))
#define RELINK_LIST_FAIL(list, problem) ((void)(list), (void)(problem), __builtin_trap())
#else
#include <stdio.h>
#include <stdlib.h>
#define RELINK_LIST_FAIL(list, problem) (fprintf(stderr, "relink: list `%s`: %s\n", list, problem), abort())
#endif
#endif
#define RELINK_OTHER_SHAPE_ "its entries do not have the same size and alignment everywhere"
#define RELINK_OTHER_FORMAT_ "some of it was built with another version of the list format"

/* A name that only this file defines, by which `relink table` makes a linker load it. */
#ifdef RELINK_UNIT
RELINK_EXTERN_ const char RELINK_JOIN_(relink_unit_, RELINK_UNIT);
const char RELINK_JOIN_(relink_unit_, RELINK_UNIT) = 0;
#endif

#include "list/slot.inc"
#ifndef RELINK_BARE_METAL_
#include "list/cursor.inc"
#endif

#if defined(RELINK_BARE_METAL_)
#include "list/elf.inc"
#include "list/placement.inc"
#include "list/bare_metal.inc"
#elif defined(RELINK_NOTES_)
#include "list/once.inc"
#include "list/sort.inc"
#include "list/elf.inc"
#include "list/notes.inc"
#include "list/merge.inc"
#elif defined(RELINK_POOL_)
#include "list/once.inc"
#include "list/sort.inc"
#include "list/pool.inc"
#include "list/merge.inc"
#elif defined(RELINK_CHAIN_)
#include "list/once.inc"
#include "list/constructors.inc"
#else
#include "list/table.inc"
#endif

#ifndef RELINK_EVERYWHERE_
#define RELINK_EVERYWHERE_(name) relink_module_##name()
#endif

/* ---- The interface. Each macro passes its arguments on once, so that they may be macros too. ---- */

RELINK_FAST_ const void *relink_next(relink_cursor *cursor) {
    return relink_has_more(cursor, 0) ? RELINK_ENTRY_OF_(cursor->first++) : RELINK_NULL_;
}

#define RELINK_LIST(name, ...) RELINK_LIST_(name, __VA_ARGS__)
#define RELINK_LIST_(name, ...) \
    RELINK_TYPEDEF_(relink_type_##name, __VA_ARGS__); \
    RELINK_DECLARE_(name) \
    RELINK_ASSERT_(sizeof(relink_type_##name) > 0, "an entry cannot be empty")

#define RELINK_CHECK_KEY_(key) \
    RELINK_ASSERT_(RELINK_CAST_(int64_t, key) == RELINK_CAST_(int32_t, key), "a key must fit an int32_t")
#define RELINK_NUMBERED_(add, name, key, identity, ...) \
    RELINK_QUIET_ RELINK_CALL_(add, name, key, __COUNTER__, identity, __VA_ARGS__) RELINK_LOUD_
#define RELINK_CALL_(add, name, key, id, identity, ...) add(name, key, id, identity, __VA_ARGS__)

#ifndef RELINK_CHECK_LOCAL_KEY_
#define RELINK_CHECK_LOCAL_KEY_ RELINK_CHECK_KEY_
#endif
#ifndef RELINK_ADD_LOCAL_
#ifdef __cplusplus
#define RELINK_ADD_LOCAL_ RELINK_ADD_
#else
#define RELINK_ADD_LOCAL_(...) RELINK_ASSERT_(0, "with this mechanism, C entries must be at file scope");
#endif
#endif

#define RELINK_ENTRY(name, ...) RELINK_ENTRY_AT(name, 0, __VA_ARGS__)
#define RELINK_ENTRY_AT(name, key, ...) \
    RELINK_NUMBERED_(RELINK_ADD_, name, key, "", __VA_ARGS__) RELINK_CHECK_KEY_(key)
#define RELINK_LOCAL_ENTRY(name, ...) RELINK_LOCAL_ENTRY_AT(name, 0, __VA_ARGS__)
#define RELINK_LOCAL_ENTRY_AT(name, key, ...) \
    RELINK_NUMBERED_(RELINK_ADD_LOCAL_, name, key, "", __VA_ARGS__) RELINK_CHECK_LOCAL_KEY_(key)

#define RELINK_HERE_(name) relink_module_##name()
#define RELINK_POINTER_(name) const relink_type_##name *

/* The outer loop only declares the cursor, so `break` and `continue` work as in any loop. */
#define RELINK_LOOP_(name, it, start, backward, take) \
    for (relink_cursor relink_cursor_##it = start; relink_cursor_##it.is_open; relink_cursor_##it.is_open = 0) \
        for (RELINK_UNUSED_ RELINK_POINTER_(name) it = RELINK_NULL_; \
             relink_has_more(&relink_cursor_##it, backward) && \
             ((void)(it = RELINK_CAST_(RELINK_POINTER_(name), take(relink_cursor_##it))), 1);)
#define RELINK_TAKE_FIRST_(cursor) RELINK_ENTRY_OF_(cursor.first++)
#define RELINK_TAKE_LAST_(cursor) RELINK_ENTRY_OF_(--cursor.last)

#define RELINK_FOR_EACH(name, it) RELINK_LOOP_(name, it, RELINK_EVERYWHERE_(name), 0, RELINK_TAKE_FIRST_)
#define RELINK_FOR_EACH_REVERSE(name, it) RELINK_LOOP_(name, it, RELINK_EVERYWHERE_(name), 1, RELINK_TAKE_LAST_)
#define RELINK_MODULE_FOR_EACH(name, it) RELINK_LOOP_(name, it, RELINK_HERE_(name), 0, RELINK_TAKE_FIRST_)
#define RELINK_MODULE_FOR_EACH_REVERSE(name, it) \
    RELINK_LOOP_(name, it, RELINK_HERE_(name), 1, RELINK_TAKE_LAST_)
#define RELINK_CURSOR(name) RELINK_EVERYWHERE_(name)
#define RELINK_MODULE_CURSOR(name) RELINK_HERE_(name)
#define RELINK_NEXT(name, cursor) RELINK_CAST_(RELINK_POINTER_(name), relink_next(cursor))
#define RELINK_COUNT(name) relink_count(RELINK_EVERYWHERE_(name))
#define RELINK_MODULE_COUNT(name) relink_count(RELINK_HERE_(name))
#define RELINK_GET(name, index) RELINK_CAST_(RELINK_POINTER_(name), relink_get(RELINK_EVERYWHERE_(name), index))
#define RELINK_MODULE_GET(name, index) \
    RELINK_CAST_(RELINK_POINTER_(name), relink_get(RELINK_HERE_(name), index))

#ifdef __cplusplus
#ifndef RELINK_ADD_INLINE_
#define RELINK_ADD_INLINE_(name, key, id, ...) \
    __attribute__((used)) inline void relink_inline_##name##_##id() { \
        RELINK_ADD_(name, key, inline, #name ":" #id, __VA_ARGS__) \
    }
#endif
#define RELINK_INLINE_ENTRY(name, id, ...) RELINK_INLINE_ENTRY_AT(name, id, 0, __VA_ARGS__)
#define RELINK_INLINE_ENTRY_AT(name, id, key, ...) \
    RELINK_ADD_INLINE_(name, key, id, __VA_ARGS__) RELINK_CHECK_KEY_(key)

#define RELINK_RANGE_(name, start) (::relink::range<relink_type_##name>(start))
#define RELINK_RANGE(name) RELINK_RANGE_(name, RELINK_EVERYWHERE_(name))
#define RELINK_MODULE_RANGE(name) RELINK_RANGE_(name, RELINK_HERE_(name))

#include "list/range.inc"
#endif

#endif

/* Part of relink/list.h. What differs between languages and compilers. */

#define RELINK_JOIN_(a, b) RELINK_JOIN_NOW_(a, b)
#define RELINK_JOIN_NOW_(a, b) a##b
#define RELINK_TEXT_(a) RELINK_TEXT_NOW_(a)
#define RELINK_TEXT_NOW_(a) #a
#define RELINK_VALUE_(id) RELINK_JOIN_(relink_entry_, id)
#define RELINK_NODE_(id) RELINK_JOIN_(relink_node_, id)
#define RELINK_SLOT_(id) RELINK_JOIN_(relink_slot_, id)

#if defined(__GNUC__) || defined(__clang__)
#define RELINK_GNU_
#define RELINK_UNUSED_ __attribute__((unused))
#define RELINK_USED_ __attribute__((used))
#define RELINK_LIKELY_(condition) __builtin_expect(condition, 1)
#define RELINK_RARE_ __attribute__((cold)) /* Kept out of the caller's loop. */
#define RELINK_FAST_ __attribute__((always_inline)) RELINK_HELPER_
#else
#define RELINK_UNUSED_
#define RELINK_USED_
#define RELINK_LIKELY_(condition) (condition)
#define RELINK_RARE_
#define RELINK_FAST_ RELINK_HELPER_
#endif

#if defined(RELINK_GNU_) && !defined(_WIN32)
#define RELINK_HIDDEN_ __attribute__((visibility("hidden")))
#else
#define RELINK_HIDDEN_
#endif

/* gcc would otherwise reverse a file's entries. */
#if defined(__GNUC__) && !defined(__clang__)
#define RELINK_IN_ORDER_ __attribute__((no_reorder))
#else
#define RELINK_IN_ORDER_
#endif

#ifdef __cplusplus
extern "C++" {
#if !defined(__has_include)
#include <iterator>
#elif __has_include(<bits/stl_iterator_base_types.h>)
#include <bits/stl_iterator_base_types.h> /* The tags, without <iterator>'s compile time. */
#elif __has_include(<iterator>)
#include <iterator>
#else
namespace std { struct forward_iterator_tag; }
#endif
}
#define RELINK_CAST_(type, value) (static_cast<type>(value))
#define RELINK_BITS_(type, value) (reinterpret_cast<type>(value))
#define RELINK_NULL_ nullptr
#define RELINK_ALIGNOF_ alignof
#define RELINK_ASSERT_ static_assert
#define RELINK_CONSTANT_ constexpr /* An entry that needs a constructor does not compile. */
#define RELINK_EXTERN_ extern "C"
#define RELINK_EXPORT_ extern "C"
#define RELINK_HELPER_ RELINK_HIDDEN_ inline
#define RELINK_TYPEDEF_(name, ...) using name = __VA_ARGS__
#else
#define RELINK_CAST_(type, value) ((type)(value))
#define RELINK_BITS_(type, value) ((type)(value))
#define RELINK_NULL_ NULL
#define RELINK_ALIGNOF_ _Alignof
#define RELINK_ASSERT_ _Static_assert
#define RELINK_CONSTANT_ const
#define RELINK_EXTERN_ extern
#define RELINK_EXPORT_
#define RELINK_HELPER_ RELINK_UNUSED_ static inline
#ifdef RELINK_GNU_
#define RELINK_TYPEDEF_(name, ...) typedef __typeof__(__VA_ARGS__) name
#else
#define RELINK_TYPEDEF_(name, ...) typedef __VA_ARGS__ name
#endif
#endif

/* How assembly is handed a symbol, and prints its bare name. */
#if defined(__aarch64__) || defined(__riscv)
#define RELINK_SYMBOL_ "S"
#define RELINK_OPERAND_(n) "%" #n
#elif (defined(__x86_64__) || defined(__i386__)) && (!defined(__clang__) || __clang_major__ >= 18)
#ifdef __clang__
#define RELINK_SYMBOL_ "Ws"
#else
#define RELINK_SYMBOL_ "X"
#endif
#define RELINK_OPERAND_(n) "%p" #n
#elif defined(__clang__)
#define RELINK_SYMBOL_ "i"
#define RELINK_OPERAND_(n) "%c" #n
#else
#define RELINK_SYMBOL_ "X"
#define RELINK_OPERAND_(n) "%c" #n
#endif

#define RELINK_QUIET_
#define RELINK_LOUD_
#ifdef __clang__
#if __has_warning("-Wc2y-extensions") /* clang's -Wpedantic objects to __COUNTER__. */
#undef RELINK_QUIET_
#undef RELINK_LOUD_
#define RELINK_QUIET_ _Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Wc2y-extensions\"")
#define RELINK_LOUD_ _Pragma("clang diagnostic pop")
#endif
#endif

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

/* What differs between languages and compilers. */

#define RELINK_JOIN_(a, b) RELINK_JOIN_NOW_(a, b)
#define RELINK_JOIN_NOW_(a, b) a##b
#define RELINK_TEXT_(a) RELINK_TEXT_NOW_(a)
#define RELINK_TEXT_NOW_(a) #a
#define RELINK_VALUE_(id) RELINK_JOIN_(relink_entry_, id)
#define RELINK_NODE_(id) RELINK_JOIN_(relink_node_, id)
#define RELINK_SLOT_(id) RELINK_JOIN_(relink_slot_, id)

#if defined(__GNUC__) || defined(__clang__)
#define RELINK_GNU_
#define RELINK_EXTENSION_ __extension__
#define RELINK_INLINE_ __inline__
#define RELINK_UNUSED_ __attribute__((unused))
#define RELINK_USED_ __attribute__((used))
#define RELINK_LIKELY_(condition) __builtin_expect(condition, 1)
#define RELINK_RARE_ __attribute__((cold)) /* Kept out of the caller's loop. */
#define RELINK_FAST_ __attribute__((always_inline)) RELINK_HELPER_
#else
#define RELINK_EXTENSION_
#define RELINK_INLINE_ inline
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
#define RELINK_EXTERN_ extern "C"
#define RELINK_EXPORT_ extern "C"
#define RELINK_HELPER_ RELINK_HIDDEN_ inline
#ifdef RELINK_CXX98_
/* On i386, __alignof__(double) is more than alignof(double). A member has the latter. */
extern "C++" template <class Entry> struct relink_member { Entry entry; };
#define RELINK_NULL_ NULL
#define RELINK_ALIGNOF_(type) __alignof__(relink_member<type>)
#define RELINK_ASSERT_(condition, text) \
    RELINK_QUIET_ typedef char RELINK_JOIN_(relink_assertion_, __COUNTER__)[(condition) ? 1 : -1] \
        RELINK_LOUD_ RELINK_UNUSED_
#ifdef __clang__
#define RELINK_CONSTANT_ __attribute__((require_constant_initialization)) const
#elif __GNUC__ >= 10
#define RELINK_CONSTANT_ __constinit const
#else
#error "relink/list.h: in C++98, gcc must be version 10 or later"
#endif
#define RELINK_TYPEDEF_(name, ...) typedef __typeof__(__VA_ARGS__) name
#else
#define RELINK_NULL_ nullptr
#define RELINK_ALIGNOF_ alignof
#define RELINK_ASSERT_ static_assert
#define RELINK_CONSTANT_ constexpr /* An entry that needs a constructor does not compile. */
#define RELINK_TYPEDEF_(name, ...) using name = __VA_ARGS__
#endif
#else
#define RELINK_CAST_(type, value) ((type)(value))
#define RELINK_BITS_(type, value) ((type)(value))
#define RELINK_NULL_ NULL
#define RELINK_ALIGNOF_ RELINK_EXTENSION_ _Alignof
#define RELINK_ASSERT_ RELINK_EXTENSION_ _Static_assert
#define RELINK_CONSTANT_ const
#define RELINK_EXTERN_ extern
#define RELINK_EXPORT_
#define RELINK_HELPER_ RELINK_UNUSED_ static RELINK_INLINE_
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

/* How it prints a bare number. RISC-V's gcc takes `%c` only for those that fit an instruction. */
#ifdef __riscv
#define RELINK_NUMBER_(n) "%" #n
#else
#define RELINK_NUMBER_(n) "%c" #n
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

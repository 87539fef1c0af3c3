/* Link-time lists for C11 and C++11: many files add entries, with no central table.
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
 * RELINK_INLINE_ENTRY(name, id, {...})      C++: one entry, however many files include it
 * RELINK_LOCAL_ENTRY(name, {...})           C: an entry inside a function. C++ needs no special form
 *
 * Both have an _AT form, with the key before the value. docs/lists.md is the manual, and
 * docs/list-format.md has the bytes. Names that start with `relink_` or end with `_` are private. */
#ifndef RELINK_LIST_H
#define RELINK_LIST_H

#include <stddef.h>
#include <stdint.h>

#define RELINK_LIST_FORMAT 1

/* ---- The choice of mechanism. Every file of a program must make the same one. ---- */

#if defined(RELINK_LIST_USE_TABLE)
#define RELINK_TABLE_
#elif defined(RELINK_LIST_USE_CONSTRUCTORS)
#define RELINK_CHAIN_
#elif defined(__ELF__) && defined(__GNUC__) && __SIZEOF_POINTER__ >= 4
#define RELINK_ELF_
#if defined(RELINK_LIST_USE_BARE_METAL) || !(defined(__linux__) || defined(__unix__))
#define RELINK_BARE_METAL_
#else
#define RELINK_NOTES_
#endif
#elif defined(_WIN32) || (defined(__APPLE__) && defined(__MACH__))
#define RELINK_POOL_
#else
#define RELINK_CHAIN_
#endif

/* ---- What differs between languages and compilers. ---- */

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

/* ---- Slots and cursors. A walk takes runs of adjacent slots, and each slot leads to an entry. ---- */

#ifdef RELINK_ELF_
typedef struct relink_slot {
    int32_t entry; /* Relative to itself, so read-only and free of dynamic relocations. */
    int32_t key;
} relink_slot;

RELINK_FAST_ uintptr_t relink_follow(const int32_t *field) {
    return RELINK_BITS_(uintptr_t, field) + RELINK_CAST_(uintptr_t, *field);
}
#define RELINK_FOLLOW_(type, field) RELINK_BITS_(type, relink_follow(&(field)))
#define RELINK_ENTRY_OF_(slot) RELINK_FOLLOW_(const void *, (slot)->entry)
#else
typedef struct relink_slot {
    const void *entry;
    int32_t key;
    uint32_t source;
} relink_slot;
#define RELINK_ENTRY_OF_(slot) ((slot)->entry)
#endif

/* A list as its reader knows it. `home` is the mechanism's handle on the reader's own module. */
typedef struct relink_list {
    const char *name;
    uint32_t size, alignment;
    const void *home, *home_end;
} relink_list;

typedef struct relink_cursor {
    const relink_slot *first, *last; /* What is left of the current run. */
    relink_list list;
    const relink_slot *module, *split; /* Where the run ends: in which module, at which slot */
    int32_t key;                       /* and with which key. */
    int is_final, is_open;
} relink_cursor;

RELINK_FAST_ relink_cursor relink_start(relink_list list) {
    relink_cursor cursor = {RELINK_NULL_, RELINK_NULL_, list, RELINK_NULL_, RELINK_NULL_, 0, 0, 1};
    return cursor;
}

RELINK_FAST_ relink_cursor relink_only_run(relink_list list, const relink_slot *first,
    const relink_slot *last) {
    relink_cursor cursor = {first, last, list, RELINK_NULL_, RELINK_NULL_, 0, 1, 1};
    return cursor;
}

RELINK_HELPER_ void relink_check_shape(const relink_list *list, uint32_t size, uint32_t alignment) {
    if (size != list->size || alignment != list->alignment) RELINK_LIST_FAIL(list->name, RELINK_OTHER_SHAPE_);
}

/* An entry described without pointers, for COFF, Mach-O and tables. Three strings follow it: the
 * list's name, the source file, and the identity of an inline entry. */
typedef struct relink_node {
    uint32_t format, size, alignment, line;
    int32_t key;
} relink_node;

#define RELINK_NODE_TEXT_(name, identity) #name "\0" RELINK_LIST_FILE "\0" identity
#define RELINK_NODE_FIELDS_(name, identity) \
    relink_node head; char text[sizeof(RELINK_NODE_TEXT_(name, identity))];
#define RELINK_NODE_VALUES_(name, key, identity) \
    {RELINK_LIST_FORMAT, sizeof(relink_type_##name), RELINK_ALIGNOF_(relink_type_##name), __LINE__, \
     RELINK_CAST_(int32_t, key)}, RELINK_NODE_TEXT_(name, identity)

/* ---- Doing something once, on first use, from any thread. ---- */

#if defined(RELINK_NOTES_) || defined(RELINK_POOL_) || defined(RELINK_CHAIN_)
enum { relink_untouched, relink_busy, relink_done };

#if defined(__GCC_ATOMIC_INT_LOCK_FREE) && __GCC_ATOMIC_INT_LOCK_FREE == 2 || defined(RELINK_NOTES_) || \
    defined(__clang__) && defined(RELINK_POOL_)
#define RELINK_LOAD_(word) __atomic_load_n(word, __ATOMIC_ACQUIRE)
#define RELINK_STORE_(word, value) __atomic_store_n(word, value, __ATOMIC_RELEASE)
#define RELINK_TRY_(word) __sync_bool_compare_and_swap(word, relink_untouched, relink_busy)
#elif defined(_MSC_VER)
RELINK_EXTERN_ long _InterlockedCompareExchange(long volatile *, long, long);
RELINK_EXTERN_ long _InterlockedExchange(long volatile *, long);
#define RELINK_LOAD_(word) _InterlockedCompareExchange(RELINK_BITS_(long *, word), 0, 0)
#define RELINK_STORE_(word, value) _InterlockedExchange(RELINK_BITS_(long *, word), value)
#define RELINK_TRY_(word) (_InterlockedCompareExchange(RELINK_BITS_(long *, word), relink_busy, 0) == 0)
#else /* No atomics, so no threads. */
#define RELINK_LOAD_(word) (*(word))
#define RELINK_STORE_(word, value) (*(word) = (value))
#define RELINK_TRY_(word) (*(word) == relink_untouched)
#endif

#if defined(RELINK_NOTES_) && __STDC_HOSTED__
extern int relink_yield(void) __asm__("sched_yield");
#else
RELINK_FAST_ void relink_yield(void) {}
#endif

/* True for the one caller that must do the work and then store `relink_done`. The others wait. */
RELINK_HELPER_ int relink_claim(uint32_t *word) {
    while (RELINK_LOAD_(word) != relink_done) {
        if (RELINK_TRY_(word)) return 1;
        relink_yield();
    }
    return 0;
}
#endif

/* ---- Ordering one module's share of a list, in the zeroed words that its entries reserve. ---- */

#if defined(RELINK_NOTES_) || defined(RELINK_POOL_)
typedef struct relink_state {
    uint32_t order, identities; /* For `relink_claim`. */
    uint32_t indexed, inline_count;
} relink_state;

typedef struct relink_part {
    const relink_slot *first, *last; /* In key order. */
    const void *source;
    relink_state *state;
} relink_part;

typedef void relink_visitor(void *context, const relink_part *part);
typedef int relink_comparison(const void *context, uint32_t a, uint32_t b);

RELINK_HELPER_ int relink_compare_text(const char *a, const char *b) {
    while (*a && *a == *b) a++, b++;
    return RELINK_CAST_(unsigned char, *a) - RELINK_CAST_(unsigned char, *b);
}

RELINK_HELPER_ void relink_sift(uint32_t *heap, size_t at, size_t count, relink_comparison *before,
                                const void *context) {
    uint32_t moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && before(context, heap[child], heap[child + 1])) child++;
        if (!before(context, moving, heap[child])) break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

/* Heapsort, because qsort may allocate. */
RELINK_HELPER_ void relink_sort(uint32_t *items, size_t count, relink_comparison *before, const void *context) {
    size_t sorted = 1;
    while (sorted < count && !before(context, items[sorted], items[sorted - 1])) sorted++;
    if (sorted >= count) return;
    for (size_t i = count / 2; i > 0; i--) relink_sift(items, i - 1, count, before, context);
    for (size_t i = count - 1; i > 0; i--) {
        uint32_t top = items[0];
        items[0] = items[i];
        items[i] = top;
        relink_sift(items, 0, i, before, context);
    }
}

/* Sets `at` to the first index below `count` at which `is_before` is false. */
#define RELINK_BISECT_(at, count, is_before) \
    for (size_t low_ = 0, high_ = (count); at = low_ + (high_ - low_) / 2, low_ < high_;) \
        if (is_before) low_ = at + 1; else high_ = at
#endif

/* ---- ELF: each list has sections of its own, which the linker bounds with __start_ and __stop_.
 *
 * C cannot write a relative offset, and gcc ignores a section attribute in a template, so assembly
 * writes each slot. It sits in an empty function that is never called, inlined or dropped. The
 * flag `R` defeats --gc-sections. The flag `?` puts the slot in the function's COMDAT group, if it
 * has one, so that an entry in inline code is kept once. ---- */

#ifdef RELINK_ELF_
/* With section anchors an operand would be an anchor and an offset, not a symbol. */
#if !defined(__clang__) && (defined(__arm__) || defined(__aarch64__) || defined(__riscv) || defined(__powerpc__))
#define RELINK_NO_ANCHORS_ __attribute__((optimize("no-section-anchors")))
#else
#define RELINK_NO_ANCHORS_
#endif
#define RELINK_EMITTER_ \
    __attribute__((used, noinline, no_instrument_function)) RELINK_IN_ORDER_ RELINK_NO_ANCHORS_

#define RELINK_IN_(section, flags, body) ".pushsection " section "," flags "\n" body "\n.popsection\n"
#define RELINK_ONCE_(label, body) ".ifndef " label "\n" body ".endif\n"
#define RELINK_WEAK_(symbol) ".weak " symbol "\n.hidden " symbol "\n"
#define RELINK_DEFINE_(symbol) RELINK_WEAK_(symbol) symbol ":\n"
#define RELINK_MARKER_(symbol) \
    RELINK_IN_(".rodata.relink", "\"a\",%%progbits", RELINK_DEFINE_(symbol) ".byte 0")
#define RELINK_BOUND_(bound, name, kind) "__" bound "_relink_" #name "_" kind

/* Every file that holds or walks a list records its shape, and a walk compares them all. The COMDAT
 * group only saves space: lld ignores groups that link-time optimisation made. Operands: size, alignment. */
#define RELINK_SHAPE_NAME_(name) "__relink_shape_" #name "." RELINK_TEXT_(RELINK_LIST_FORMAT) ".%c0.%c1"
#define RELINK_SHAPE_(name) \
    RELINK_ONCE_(RELINK_SHAPE_NAME_(name), \
        RELINK_IN_("relink_" #name "_shape", "\"aGR\",%%progbits," RELINK_SHAPE_NAME_(name) ",comdat", \
            ".balign 4\n" RELINK_DEFINE_(RELINK_SHAPE_NAME_(name)) ".long " \
                RELINK_TEXT_(RELINK_LIST_FORMAT) ",%c0,%c1"))
#define RELINK_SHAPE_OPERANDS_(name) "i"(sizeof(relink_type_##name)), "i"(RELINK_ALIGNOF_(relink_type_##name))

RELINK_FAST_ size_t relink_own_count(relink_list list) {
    return (RELINK_BITS_(uintptr_t, list.home_end) - RELINK_BITS_(uintptr_t, list.home)) / sizeof(relink_slot);
}

RELINK_HELPER_ void relink_check_shapes(const relink_list *list, const uint32_t *shape, const uint32_t *end) {
    __asm__("" : "+r"(shape), "+r"(end));
    for (; shape != end; shape += 3) {
        if (shape[0] != RELINK_LIST_FORMAT) RELINK_LIST_FAIL(list->name, RELINK_OTHER_FORMAT_);
        relink_check_shape(list, shape[1], shape[2]);
    }
}

/* A weak symbol named after a hash of the source file's path, for `relink table` to refer to. */
#define RELINK_HASH_1_(i) \
    (RELINK_CAST_(unsigned char, __BASE_FILE__[sizeof __BASE_FILE__ - 1 - (i) % sizeof __BASE_FILE__]))
#define RELINK_HASH_4_(i, h) \
    (((((h) * 16777619u ^ RELINK_HASH_1_(i)) * 16777619u ^ RELINK_HASH_1_(i + 1)) * 16777619u ^ \
      RELINK_HASH_1_(i + 2)) * 16777619u ^ RELINK_HASH_1_(i + 3))
#define RELINK_HASH_16_(i, h) \
    RELINK_HASH_4_(i, RELINK_HASH_4_(i + 4, RELINK_HASH_4_(i + 8, RELINK_HASH_4_(i + 12, h))))
#if !defined(__clang__) && !defined(__OPTIMIZE__)
__attribute__((optimize("O1"))) /* Or gcc does not fold the hash. */
#endif
RELINK_UNUSED_ static inline void relink_name_this_file(void) {
    __asm__ volatile(RELINK_ONCE_("__relink_unit_%c0", RELINK_MARKER_("__relink_unit_%c0"))
                     :: "i"(RELINK_HASH_16_(1,
                         RELINK_HASH_16_(17, RELINK_HASH_16_(33, RELINK_HASH_16_(49, 1u)))) >> 1));
}

/* What a file needs once is in `relink_holds_NAME`, which is compiled only if a slot names it. */
#define RELINK_DECLARE_(name) \
    RELINK_BOUND_SYMBOL_(const relink_slot, relink_first_##name, RELINK_BOUND_("start", name, "slots")); \
    RELINK_BOUND_SYMBOL_(const relink_slot, relink_last_##name, RELINK_BOUND_("stop", name, "slots")); \
    RELINK_BOUND_SYMBOL_(const uint32_t, relink_shapes_##name, RELINK_BOUND_("start", name, "shape")); \
    RELINK_BOUND_SYMBOL_(const uint32_t, relink_shapes_end_##name, RELINK_BOUND_("stop", name, "shape")); \
    RELINK_UNUSED_ static inline void relink_holds_##name(void) { \
        __asm__ volatile(RELINK_SHAPE_(name) \
                         RELINK_ONCE_("__relink_holds_" #name, RELINK_MARKER_("__relink_holds_" #name) \
                             RELINK_HOLDS_(name)) \
                         :: RELINK_SHAPE_OPERANDS_(name), RELINK_SYMBOL_(relink_name_this_file)); \
    } \
    RELINK_UNUSED_ static inline relink_list relink_list_##name(void) { \
        __asm__ volatile(RELINK_SHAPE_(name) \
                         RELINK_ONCE_("__relink_walks_" #name, RELINK_MARKER_("__relink_walks_" #name) \
                             RELINK_WALKS_(name) \
                             RELINK_WEAK_(RELINK_BOUND_("start", name, "slots")) \
                             RELINK_WEAK_(RELINK_BOUND_("stop", name, "slots")) \
                             RELINK_WEAK_(RELINK_BOUND_("start", name, "shape")) \
                             RELINK_WEAK_(RELINK_BOUND_("stop", name, "shape"))) \
                         :: RELINK_SHAPE_OPERANDS_(name)); \
        relink_list list = {#name, sizeof(relink_type_##name), RELINK_ALIGNOF_(relink_type_##name), \
                            relink_first_##name, relink_last_##name}; \
        /* The compiler must not reason about bounds that it takes for separate arrays. */ \
        __asm__("" : "+r"(list.home), "+r"(list.home_end)); \
        return list; \
    } \
    RELINK_DECLARE_MODULE_(name)

/* Hidden, or an empty list would be another module's. Weak, so that a list may be empty. */
#define RELINK_BOUND_SYMBOL_(type, variable, symbol) \
    RELINK_EXTERN_ type variable[] __asm__(symbol) __attribute__((weak, visibility("hidden")))

/* Operands: entry, key, source file, line, and the function that holds the assembly. */
#define RELINK_SLOT_TEXT_(name, identity) \
    RELINK_IN_("relink_" #name "_slots", "\"aR?\",%%progbits", ".balign 4\n.long " RELINK_OPERAND_(0) \
        "-.,%c1") \
    RELINK_EXTRAS_(name, identity)
#define RELINK_SLOT_OPERANDS_(name, key, id) \
    RELINK_SYMBOL_(&RELINK_VALUE_(id)), "i"(RELINK_CAST_(int32_t, key)), RELINK_FILE_OPERAND_, "i"(__LINE__)

#ifdef __cplusplus
/* A member of an unnamed class has the linkage of its surroundings, and a name free of `id`. The
 * entry of an inline function is made hidden, so that no other module's copy can take its place,
 * and is `used`, so that it keeps a symbol of its own. */
#define RELINK_ADD_(name, key, id, identity, ...) \
    RELINK_USED_ static constexpr relink_type_##name RELINK_VALUE_(id) = __VA_ARGS__; \
    RELINK_UNUSED_ static struct { \
        RELINK_EMITTER_ static void slot() { \
            __asm__ volatile(".hidden " RELINK_OPERAND_(0) "\n" \
                RELINK_SLOT_TEXT_(name, RELINK_IDENTITY_(identity)) \
                             :: RELINK_SLOT_OPERANDS_(name, key, id), RELINK_SYMBOL_(slot), \
                                RELINK_SYMBOL_(relink_holds_##name)); \
        } \
    } RELINK_SLOT_(id); \
    static_assert(sizeof RELINK_SLOT_(id), "instantiates the class");
#else
#define RELINK_ADD_(name, key, id, identity, ...) \
    static const relink_type_##name RELINK_VALUE_(id) = __VA_ARGS__; \
    RELINK_EMITTER_ static void RELINK_SLOT_(id)(void) { \
        __asm__ volatile(RELINK_SLOT_TEXT_(name, RELINK_NO_IDENTITY_) \
                         :: RELINK_SLOT_OPERANDS_(name, key, id), RELINK_SYMBOL_(relink_holds_##name)); \
    }

/* C has no local functions, so the assembly sits in the user's. Keeping a label's address stops
 * that function from being inlined or cloned, and `.ifndef` undoes copies within it. */
#ifdef __clang__
#define RELINK_PIN_ __attribute__((used))
#else
#define RELINK_PIN_ __attribute__((unused)) /* Enough for gcc, whose LTO cannot emit the variable. */
#endif
#define RELINK_ADD_LOCAL_(name, key, id, identity, ...) \
    static const relink_type_##name RELINK_VALUE_(id) = __VA_ARGS__; \
    RELINK_PIN_ static void *const RELINK_NODE_(id) = __extension__ &&RELINK_SLOT_(id); \
    RELINK_SLOT_(id): \
    __asm__ volatile(RELINK_ONCE_("\".Lrelink." RELINK_OPERAND_(0) "\"", \
                         "\".Lrelink." RELINK_OPERAND_(0) "\":\n" \
                             RELINK_SLOT_TEXT_(name, RELINK_NO_IDENTITY_)) \
                     :: RELINK_SLOT_OPERANDS_(name, key, id), RELINK_SYMBOL_(relink_holds_##name));
#endif
#endif

/* ---- ELF under an operating system: one note per module and list leads to its sections. ---- */

#ifdef RELINK_NOTES_
typedef struct relink_note {
    uint32_t format, role, name_offset, size, alignment;
    int32_t first, last, index, about, state, shapes, shapes_end;
} relink_note;

typedef struct relink_about {
    int32_t entry, file, identity;
    uint32_t line;
} relink_about;

#define RELINK_NOTE_TYPE_ 0x5453494c
#define RELINK_NOTE_(name, role, offsets) \
    RELINK_ONCE_("__relink_state_" #name, \
        RELINK_IN_(".bss.relink_state", "\"awG\",%%nobits,__relink_state_" #name ",comdat", \
                   ".balign 4\n" RELINK_DEFINE_("__relink_state_" #name) ".zero 16")) \
    RELINK_IN_(".note.relink", "\"aGR\",%%note,__relink_note_" #name "." #role ",comdat", \
               ".balign 4\n.long 7,8872f-8871f," RELINK_TEXT_(RELINK_NOTE_TYPE_) \
                   "\n.asciz \"Relink\"\n.byte 0\n" \
               "8871:.long " RELINK_TEXT_(RELINK_LIST_FORMAT) "," #role ",48,%c0,%c1\n" offsets \
               ".asciz \"" #name "\"\n8872:.balign 4")
#define RELINK_OFFSET_(symbol) ".hidden " symbol "\n.long " symbol "-.\n"
#define RELINK_HOLDS_(name) \
    RELINK_NOTE_(name, 1, \
                 RELINK_OFFSET_(RELINK_BOUND_("start", name, "slots")) \
                     RELINK_OFFSET_(RELINK_BOUND_("stop", name, "slots")) \
                 RELINK_OFFSET_(RELINK_BOUND_("start", name, "index")) \
                     RELINK_OFFSET_(RELINK_BOUND_("start", name, "about")) \
                 RELINK_OFFSET_("__relink_state_" #name) \
                 RELINK_OFFSET_(RELINK_BOUND_("start", name, "shape")) \
                     RELINK_OFFSET_(RELINK_BOUND_("stop", name, "shape")))
#define RELINK_WALKS_(name) \
    RELINK_NOTE_(name, 2, ".zero 28\n") RELINK_WEAK_(RELINK_BOUND_("start", name, "index"))

/* An inline entry's identity is the one given, or else its function's mangled name. Outside a COMDAT
 * group all three pieces land in one section, and the zero in the middle ends the string early. */
#define RELINK_IDENTITY_(given) \
    "8873f-.,%c3\n.popsection\n" \
    RELINK_IN_(".rodata.relink_identity", "\"a?\",%%progbits", \
               "8873:\n.ifnc \"" given "\",\"\"\n.asciz \"" given "\"\n.endif") \
    RELINK_IN_(".rodata.relink_identity", "\"a\",%%progbits", ".byte 0") \
    ".pushsection .rodata.relink_identity,\"a?\",%%progbits\n.asciz \"" RELINK_OPERAND_(4) "\""
#define RELINK_NO_IDENTITY_ "0,%c3"
#define RELINK_FILE_OPERAND_ RELINK_SYMBOL_(RELINK_LIST_FILE)
#define RELINK_EXTRAS_(name, identity) \
    RELINK_IN_("relink_" #name "_index", "\"awR?\",%%nobits", ".balign 4\n.zero 16") \
    RELINK_IN_("relink_" #name "_about", "\"aR?\",%%progbits", \
               ".balign 4\n.long " RELINK_OPERAND_(0) "-.," RELINK_OPERAND_(2) "-.," identity)

#define RELINK_DECLARE_MODULE_(name) \
    RELINK_BOUND_SYMBOL_(relink_slot, relink_index_##name, RELINK_BOUND_("start", name, "index")); \
    RELINK_BOUND_SYMBOL_(relink_state, relink_state_##name, "__relink_state_" #name); \
    RELINK_UNUSED_ RELINK_RARE_ static inline void relink_prepare_##name(void) { \
        relink_list list = relink_list_##name(); \
        relink_order(list, relink_shapes_##name, relink_shapes_end_##name, \
                     RELINK_CAST_(const relink_slot *, list.home), relink_own_count(list), \
                     relink_index_##name, relink_state_##name); \
    } \
    RELINK_UNUSED_ static inline relink_cursor relink_module_##name(void) { \
        if (RELINK_LOAD_(&relink_state_##name->order) != relink_done) relink_prepare_##name(); \
        relink_list list = relink_list_##name(); \
        const relink_slot *first = RELINK_CAST_(const relink_slot *, list.home); \
        const relink_slot *last = RELINK_CAST_(const relink_slot *, list.home_end); \
        if (relink_state_##name->indexed) first = relink_index_##name, last = first + relink_own_count(list); \
        return relink_only_run(list, first, last); \
    }

RELINK_HELPER_ int relink_key_before(const void *context, uint32_t a, uint32_t b) {
    const relink_slot *slots = RELINK_CAST_(const relink_slot *, context);
    return slots[a].key != slots[b].key ? slots[a].key < slots[b].key : a < b;
}

/* Slots that are in key order are walked where they are. Others are copied to the index, sorted. */
RELINK_HELPER_ void relink_order(relink_list list, const uint32_t *shapes, const uint32_t *shapes_end,
                                 const relink_slot *slots, size_t count, relink_slot *index,
                                     relink_state *state) {
    relink_check_shapes(&list, shapes, shapes_end);
    if (!relink_claim(&state->order)) return;
    int is_unsorted = 0;
    for (size_t i = 1; i < count; i++) is_unsorted |= slots[i].key < slots[i - 1].key;
    if (is_unsorted) {
        uint32_t *order = RELINK_BITS_(uint32_t *, index + count);
        for (size_t i = 0; i < count; i++) order[i] = RELINK_CAST_(uint32_t, i);
        relink_sort(order, count, relink_key_before, slots);
        for (size_t i = 0; i < count; i++) {
            index[i].entry = RELINK_CAST_(int32_t, relink_follow(&slots[order[i]].entry) -
                RELINK_BITS_(uintptr_t, index + i));
            index[i].key = slots[order[i]].key;
        }
        state->indexed = 1;
    }
    RELINK_STORE_(&state->order, relink_done);
}

/* <link.h> would need _GNU_SOURCE before every other include, so the little we use is restated. */
typedef struct relink_segment {
#if __SIZEOF_POINTER__ == 8
    uint32_t type, flags;
    uintptr_t offset, address, physical_address, file_size, size, alignment;
#else
    uint32_t type, offset, address, physical_address, file_size, size, flags, alignment;
#endif
} relink_segment;

typedef struct relink_image {
    uintptr_t base;
    const char *path;
    const relink_segment *segments;
    uint16_t segment_count;
} relink_image;

extern int relink_each_image(int (*)(relink_image *, size_t, void *), void *) __asm__("dl_iterate_phdr");

typedef struct relink_tour {
    const relink_list *list;
    relink_visitor *visit;
    void *context;
    const relink_slot *previous;
    int has_seen_home;
} relink_tour;

RELINK_HELPER_ void relink_visit_note(relink_tour *tour, const relink_note *note) {
    const char *name = RELINK_BITS_(const char *, note) + note->name_offset;
    if (note->role != 1 || relink_compare_text(name, tour->list->name)) return;
    if (note->format != RELINK_LIST_FORMAT) RELINK_LIST_FAIL(name, RELINK_OTHER_FORMAT_);
    relink_check_shape(tour->list, note->size, note->alignment);
    const relink_slot *slots = RELINK_FOLLOW_(const relink_slot *, note->first);
    size_t count = RELINK_CAST_(size_t, RELINK_FOLLOW_(const relink_slot *, note->last) - slots);
    relink_state *state = RELINK_FOLLOW_(relink_state *, note->state);
    relink_slot *index = RELINK_FOLLOW_(relink_slot *, note->index);
    if (slots == tour->previous) return; /* A module may have several copies of its note. */
    tour->previous = slots;
    if (RELINK_LOAD_(&state->order) != relink_done)
        relink_order(*tour->list, RELINK_FOLLOW_(const uint32_t *, note->shapes),
                     RELINK_FOLLOW_(const uint32_t *, note->shapes_end), slots, count, index, state);
    const relink_slot *first = state->indexed ? index : slots;
    relink_part part = {first, first + count, note, state};
    tour->has_seen_home |= slots == tour->list->home;
    tour->visit(tour->context, &part);
}

RELINK_HELPER_ int relink_visit_image(relink_image *image, size_t size, void *tour) {
    (void)size;
    for (size_t i = 0; i < image->segment_count; i++) {
        if (image->segments[i].type != 4 /* PT_NOTE */) continue;
        const uint32_t *word = RELINK_BITS_(const uint32_t *, image->base + image->segments[i].address);
        /* Notes step by 4 bytes, even in a segment that claims an alignment of 8. */
        for (uint64_t left = image->segments[i].size / 4, length; left >= 3; left -= length, word += length) {
            length = 3 + (word[0] + UINT64_C(3)) / 4 + (word[1] + UINT64_C(3)) / 4;
            if (length > left) break;
            if (word[0] == 7 && word[2] == RELINK_NOTE_TYPE_ &&
                !relink_compare_text(RELINK_BITS_(const char *, word + 3), "Relink"))
                relink_visit_note(RELINK_CAST_(relink_tour *, tour),
                    RELINK_BITS_(const relink_note *, word + 5));
        }
    }
    return 0;
}

RELINK_HELPER_ void relink_each_part(const relink_list *list, relink_visitor *visit, void *context) {
    relink_tour tour = {list, visit, context, RELINK_NULL_, list->home == list->home_end};
    relink_each_image(relink_visit_image, &tour);
    if (!tour.has_seen_home)
        RELINK_LIST_FAIL(list->name, "the link left .note.relink out of every PT_NOTE segment");
}

/* A part's inline entries, as indexes of `about` records: sorted by address, then again by identity. */
typedef struct relink_inlines {
    const relink_about *about;
    uint32_t *by_address, *by_identity;
} relink_inlines;

RELINK_HELPER_ int relink_address_before(const void *context, uint32_t a, uint32_t b) {
    const relink_about *about = RELINK_CAST_(const relink_about *, context);
    return relink_follow(&about[a].entry) < relink_follow(&about[b].entry);
}

RELINK_HELPER_ const char *relink_identity_at(const void *context, uint32_t i) {
    const relink_about *about = RELINK_CAST_(const relink_about *, context) + i;
    return about->identity ? RELINK_FOLLOW_(const char *, about->identity) : "";
}

RELINK_HELPER_ int relink_identity_before(const void *context, uint32_t a, uint32_t b) {
    return relink_compare_text(relink_identity_at(context, a), relink_identity_at(context, b)) < 0;
}

RELINK_HELPER_ relink_inlines relink_inlines_of(const relink_part *part) {
    const relink_note *note = RELINK_CAST_(const relink_note *, part->source);
    uint32_t count = RELINK_CAST_(uint32_t, part->last - part->first), found = 0;
    uint32_t *words = RELINK_BITS_(uint32_t *, RELINK_FOLLOW_(relink_slot *, note->index) + count);
    relink_inlines inlines = {RELINK_FOLLOW_(const relink_about *, note->about), words, words + count};
    if (relink_claim(&part->state->identities)) {
        for (uint32_t i = 0; i < count; i++)
            if (*relink_identity_at(inlines.about, i))
                inlines.by_address[found] = i, inlines.by_identity[found++] = i;
        relink_sort(inlines.by_address, found, relink_address_before, inlines.about);
        relink_sort(inlines.by_identity, found, relink_identity_before, inlines.about);
        part->state->inline_count = found;
        RELINK_STORE_(&part->state->identities, relink_done);
    }
    return inlines;
}

RELINK_HELPER_ int relink_has_inlines(const relink_part *part) {
    relink_inlines_of(part);
    return part->state->inline_count != 0;
}

RELINK_HELPER_ const char *relink_identity_of(const relink_part *part, const relink_slot *slot) {
    relink_inlines inlines = relink_inlines_of(part);
    uintptr_t entry = relink_follow(&slot->entry);
    size_t at, count = part->state->inline_count;
    RELINK_BISECT_(at, count, relink_follow(&inlines.about[inlines.by_address[at]].entry) < entry);
    if (at == count || relink_follow(&inlines.about[inlines.by_address[at]].entry) != entry) return "";
    return relink_identity_at(inlines.about, inlines.by_address[at]);
}

RELINK_HELPER_ int relink_holds_identity(const relink_part *part, const char *identity) {
    relink_inlines inlines = relink_inlines_of(part);
    size_t at, count = part->state->inline_count;
    RELINK_BISECT_(at, count,
        relink_compare_text(relink_identity_at(inlines.about, inlines.by_identity[at]), identity) < 0);
    return at < count &&
        !relink_compare_text(relink_identity_at(inlines.about, inlines.by_identity[at]), identity);
}
#endif

/* ---- ELF on bare metal: slots alone, in flash. No RAM is used, so a walk finds key order by scanning.
 *
 * A script that does not mention the slots leaves the linker to place and bound them. One that
 * says KEEP(*(SORT_BY_NAME(relink_*))) sorts them between empty sections of the walker's. ---- */

#ifdef RELINK_BARE_METAL_
#define RELINK_HOLDS_(name) ""
#define RELINK_FENCE_(name, section, symbol) \
    RELINK_IN_("\"relink_" #name "_" section "\"", "\"a\",%%progbits", ".balign 4\n" \
        RELINK_DEFINE_(symbol #name))
#define RELINK_WALKS_(name) \
    RELINK_FENCE_(name, "slotr~", "__relink_begin_") RELINK_FENCE_(name, "slots.", "__relink_end_") \
    RELINK_FENCE_(name, "shapd~", "__relink_shapes_begin_") \
        RELINK_FENCE_(name, "shape.", "__relink_shapes_end_")
#define RELINK_EXTRAS_(name, identity) ""
#define RELINK_FILE_OPERAND_ "i"(0)

#define RELINK_DECLARE_MODULE_(name) \
    RELINK_BOUND_SYMBOL_(const relink_slot, relink_begin_##name, "__relink_begin_" #name); \
    RELINK_BOUND_SYMBOL_(const relink_slot, relink_end_##name, "__relink_end_" #name); \
    RELINK_BOUND_SYMBOL_(const uint32_t, relink_before_shapes_##name, "__relink_shapes_begin_" #name); \
    RELINK_BOUND_SYMBOL_(const uint32_t, relink_after_shapes_##name, "__relink_shapes_end_" #name); \
    RELINK_UNUSED_ static inline relink_cursor relink_module_##name(void) { \
        relink_list list = relink_list_##name(); \
        if (relink_shapes_##name) relink_check_shapes(&list, relink_shapes_##name, relink_shapes_end_##name); \
        else relink_check_shapes(&list, relink_before_shapes_##name, relink_after_shapes_##name); \
        if (!list.home) list.home = relink_begin_##name, list.home_end = relink_end_##name; \
        __asm__("" : "+r"(list.home), "+r"(list.home_end)); \
        return relink_start(list); \
    }

RELINK_HELPER_ size_t relink_total(relink_list list) { return relink_own_count(list); }

RELINK_HELPER_ relink_cursor relink_next_run(relink_cursor cursor, int backward) {
    const relink_slot *first = RELINK_CAST_(const relink_slot *, cursor.list.home), *best = RELINK_NULL_;
    const relink_slot *last = RELINK_CAST_(const relink_slot *, cursor.list.home_end);
    int is_sorted = 1;
    for (const relink_slot *slot = first; slot != last; slot++) {
        if (slot != first && slot->key < slot[-1].key) is_sorted = 0;
        int is_later = slot->key != cursor.key ? slot->key > cursor.key : cursor.split && slot >= cursor.split;
        if (cursor.split && is_later == backward) continue;
        if (!best || (slot->key >= best->key) == backward) best = slot;
    }
    if (is_sorted) return relink_only_run(cursor.list, first, last);
    if (!best) return relink_only_run(cursor.list, last, last);
    cursor.first = best, cursor.last = best + 1, cursor.key = best->key;
    while (backward && cursor.first != first && cursor.first[-1].key == cursor.key) cursor.first--;
    while (!backward && cursor.last != last && cursor.last->key == cursor.key) cursor.last++;
    cursor.split = backward ? cursor.first : cursor.last;
    return cursor;
}
#endif

/* ---- COFF and Mach-O: section names are short, so all lists share one pool of records. The first
 * walk sorts a module's pool by list and key into a second section, skipping the zeros with which
 * a linker may pad. The image's own headers lead to both. ---- */

#ifdef RELINK_POOL_
typedef struct relink_record {
    const void *entry;
    const relink_node *node;
    const void *twin; /* If set, records that agree in it are copies of one inline entry. */
    void *reserved;   /* This entry's share of the index section, which the reference keeps. */
} relink_record;

#define RELINK_RESERVED_WORDS_ 12
#define RELINK_DECLARE_(name) \
    RELINK_UNUSED_ static inline relink_list relink_list_##name(void) { \
        relink_list list = {#name, sizeof(relink_type_##name), RELINK_ALIGNOF_(relink_type_##name), \
                            RELINK_THIS_IMAGE_, RELINK_NULL_}; \
        return list; \
    } \
    RELINK_UNUSED_ static inline relink_cursor relink_module_##name(void) { \
        return relink_pool_cursor(relink_list_##name()); \
    }

#ifdef _WIN32
struct _IMAGE_DOS_HEADER;
struct HINSTANCE__;
RELINK_EXTERN_ struct _IMAGE_DOS_HEADER __ImageBase;
RELINK_EXTERN_ int __stdcall K32EnumProcessModules(void *, struct HINSTANCE__ **, unsigned long,
    unsigned long *);
#define RELINK_THIS_IMAGE_ &__ImageBase
#define RELINK_RECORDS_ ".relink"
#define RELINK_INDEX_ ".relinki"

RELINK_HELPER_ uint32_t relink_read(uintptr_t address, int size) {
    uint32_t value = 0;
    while (size--) value = value << 8 | RELINK_BITS_(const unsigned char *, address)[size];
    return value;
}

RELINK_HELPER_ void *relink_section(const void *image, int wants_index, size_t *size) {
    const char *name = wants_index ? RELINK_INDEX_ : RELINK_RECORDS_;
    uintptr_t base = RELINK_BITS_(uintptr_t, image), header = base + relink_read(base + 60, 4);
    uintptr_t section = header + 24 + relink_read(header + 20, 2);
    for (uint32_t left = relink_read(header + 6, 2); left; left--, section += 40) {
        size_t same = 0;
        while (same < 8 && RELINK_BITS_(const char *, section)[same] == name[same]) same++;
        *size = relink_read(section + 8, 4);
        if (same == 8) return RELINK_BITS_(void *, base + relink_read(section + 12, 4));
    }
    *size = 0;
    return RELINK_NULL_;
}
#else
extern const char relink_this_image __asm__("___dso_handle") __attribute__((visibility("hidden")));
extern uint32_t relink_image_count(void) __asm__("__dyld_image_count");
extern const void *relink_image_at(uint32_t) __asm__("__dyld_get_image_header");
extern void *relink_section_data(const void *, const char *, const char *, size_t *) __asm__("_getsectiondata");
#define RELINK_THIS_IMAGE_ &relink_this_image
#define RELINK_RECORDS_ "__DATA_CONST,__relink,regular,no_dead_strip"
#define RELINK_INDEX_ "__DATA,__relinki"

RELINK_HELPER_ void *relink_section(const void *image, int wants_index, size_t *size) {
    *size = 0;
    return relink_section_data(image, wants_index ? "__DATA" : "__DATA_CONST",
        wants_index ? "__relinki" : "__relink", size);
}
#endif

/* String 0 of a record is its list's name, 1 its source file and 2 its identity. */
RELINK_HELPER_ const char *relink_text(const void *records, uint32_t record, int which) {
    const char *text =
        RELINK_BITS_(const char *, RELINK_CAST_(const relink_record *, records)[record].node + 1);
    while (which) which -= !*text++;
    return text;
}

RELINK_HELPER_ int relink_twin_before(const void *context, uint32_t a, uint32_t b) {
    const relink_record *records = RELINK_CAST_(const relink_record *, context);
    if (records[a].twin == records[b].twin) return a < b;
    return RELINK_BITS_(uintptr_t, records[a].twin) < RELINK_BITS_(uintptr_t, records[b].twin);
}

RELINK_HELPER_ int relink_key_before(const void *context, uint32_t a, uint32_t b) {
    const relink_record *records = RELINK_CAST_(const relink_record *, context);
    int by_list = relink_compare_text(relink_text(records, a, 0), relink_text(records, b, 0));
    if (by_list) return by_list < 0;
    return records[a].node->key != records[b].node->key ? records[a].node->key < records[b].node->key : a < b;
}

RELINK_HELPER_ int relink_identity_before(const void *records, uint32_t a, uint32_t b) {
    return relink_compare_text(relink_text(records, a, 2), relink_text(records, b, 2)) < 0;
}

/* The index section becomes: the state, `indexed` sorted slots, and the inline records by identity. */
RELINK_HELPER_ void relink_order_pool(const relink_record *records, size_t places, relink_state *state) {
    uint32_t count = 0, kept = 0, inline_count = 0;
    for (size_t i = 0; i < places; i++) count += records[i].node != RELINK_NULL_;
    relink_slot *slots = RELINK_BITS_(relink_slot *, state + 1);
    uint32_t *order = RELINK_BITS_(uint32_t *, slots + count);
    for (uint32_t i = 0, found = 0; i < places; i++) {
        if (!records[i].node) continue;
        if (records[i].node->format != RELINK_LIST_FORMAT) RELINK_LIST_FAIL("(any)", RELINK_OTHER_FORMAT_);
        order[found++] = i;
    }
    relink_sort(order, count, relink_twin_before, records);
    for (uint32_t i = 0; i < count; i++)
        if (!kept || !records[order[i]].twin || records[order[i]].twin != records[order[kept - 1]].twin)
            order[kept++] = order[i];
    relink_sort(order, kept, relink_key_before, records);
    for (uint32_t i = 0; i < kept; i++) {
        const relink_node *node = records[order[i]].node, *other = records[order[i ? i - 1 : 0]].node;
        const char *name = RELINK_BITS_(const char *, node + 1);
        if ((node->size != other->size || node->alignment != other->alignment) &&
            !relink_compare_text(name, RELINK_BITS_(const char *, other + 1)))
            RELINK_LIST_FAIL(name, RELINK_OTHER_SHAPE_);
        slots[i].entry = records[order[i]].entry, slots[i].key = node->key, slots[i].source = order[i];
    }
    order = RELINK_BITS_(uint32_t *, slots + kept);
    for (uint32_t i = 0; i < kept; i++)
        if (*relink_text(records, slots[i].source, 2)) order[inline_count++] = slots[i].source;
    relink_sort(order, inline_count, relink_identity_before, records);
    state->indexed = kept, state->inline_count = inline_count;
}

RELINK_HELPER_ relink_part relink_part_of(const relink_list *list, const void *image) {
    size_t size, index_size, first, last;
    relink_part part = {RELINK_NULL_, RELINK_NULL_, relink_section(image, 0, &size), RELINK_NULL_};
    if (!part.source) return part;
    const relink_record *records = RELINK_CAST_(const relink_record *, part.source);
    part.state = RELINK_CAST_(relink_state *, relink_section(image, 1, &index_size));
    if (!part.state) RELINK_LIST_FAIL(list->name, "the link dropped or merged the section " RELINK_INDEX_);
    if (relink_claim(&part.state->order)) {
        relink_order_pool(records, size / sizeof *records, part.state);
        RELINK_STORE_(&part.state->order, relink_done);
    }
    const relink_slot *slots = RELINK_BITS_(const relink_slot *, part.state + 1);
    RELINK_BISECT_(first, part.state->indexed,
        relink_compare_text(relink_text(records, slots[first].source, 0), list->name) < 0);
    RELINK_BISECT_(last, part.state->indexed,
        relink_compare_text(relink_text(records, slots[last].source, 0), list->name) <= 0);
    part.first = slots + first, part.last = slots + last;
    if (first != last)
        relink_check_shape(list, records[part.first->source].node->size,
            records[part.first->source].node->alignment);
    return part;
}

RELINK_HELPER_ relink_cursor relink_pool_cursor(relink_list list) {
    relink_part part = relink_part_of(&list, list.home);
    return relink_only_run(list, part.first, part.last);
}

RELINK_HELPER_ void relink_each_part(const relink_list *list, relink_visitor *visit, void *context) {
#ifdef _WIN32
    struct HINSTANCE__ *images[2048];
    unsigned long size = 0;
    void *this_process = RELINK_BITS_(void *, UINTPTR_MAX);
    if (!K32EnumProcessModules(this_process, images, sizeof images, &size) || size > sizeof images)
        RELINK_LIST_FAIL(list->name, "the loaded modules cannot be listed, or are more than 2048");
    for (size_t i = 0; i < size / sizeof(void *); i++) {
        relink_part part = relink_part_of(list, images[i]);
#else
    const void *image;
    for (uint32_t i = 0; i < relink_image_count() && (image = relink_image_at(i)); i++) {
        relink_part part = relink_part_of(list, image);
#endif
        if (part.first != part.last) visit(context, &part);
    }
}

RELINK_HELPER_ int relink_has_inlines(const relink_part *part) { return part->state->inline_count != 0; }

RELINK_HELPER_ const char *relink_identity_of(const relink_part *part, const relink_slot *slot) {
    return relink_text(part->source, slot->source, 2);
}

RELINK_HELPER_ int relink_holds_identity(const relink_part *part, const char *identity) {
    const relink_slot *slots = RELINK_BITS_(const relink_slot *, part->state + 1);
    const uint32_t *order = RELINK_BITS_(const uint32_t *, slots + part->state->indexed);
    size_t at, count = part->state->inline_count;
    RELINK_BISECT_(at, count, relink_compare_text(relink_text(part->source, order[at], 2), identity) < 0);
    return at < count && !relink_compare_text(relink_text(part->source, order[at], 2), identity);
}

#define RELINK_DESCRIBE_(name, key, id, identity, ...) \
    RELINK_USED_ static RELINK_CONSTANT_ relink_type_##name RELINK_VALUE_(id) = __VA_ARGS__; \
    RELINK_USED_ static RELINK_CONSTANT_ struct { RELINK_NODE_FIELDS_(name, identity) } \
        RELINK_NODE_(id) = {RELINK_NODE_VALUES_(name, key, identity)};

#ifdef RELINK_GNU_
/* ASan would pad these variables. An explicit alignment stops gcc from raising it. */
#ifdef __clang__
#define RELINK_PLACE_(where) \
    __attribute__((used, section(where), aligned(4 * sizeof(void *)), no_sanitize("address")))
#else
#define RELINK_PLACE_(where) __attribute__((used, section(where), aligned(4 * sizeof(void *)), no_reorder))
#endif

/* MinGW's ld has no `retain`, but keeps the C runtime's tables. This section sorts after the end of
 * one of them, so nothing ever calls the pointer. */
#define RELINK_KEPT_ ".CRT$XTZ_relink"
#ifdef __MINGW32__
#define RELINK_KEEP_(id) \
    __attribute__((used, section(RELINK_KEPT_))) static const void *RELINK_JOIN_(relink_keep_, id) = \
        &RELINK_JOIN_(relink_record_, id);
#else
#define RELINK_KEEP_(id)
#endif

#define RELINK_RECORD_(id, own) RELINK_RECORD_OF_(RELINK_VALUE_(id), RELINK_NODE_(id).head, own)
#define RELINK_RECORD_OF_(entry, node, own) \
    RELINK_PLACE_(RELINK_INDEX_) static uint32_t RELINK_JOIN_(relink_words_, own)[RELINK_RESERVED_WORDS_] = \
        {0}; \
    RELINK_PLACE_(RELINK_RECORDS_) static const relink_record RELINK_JOIN_(relink_record_, own) = { \
        &entry, &node, RELINK_JOIN_(relink_words_, own), RELINK_JOIN_(relink_words_, own)}; \
    RELINK_KEEP_(own)

/* On Windows, C++ needs assembly: gcc ignores a section attribute in a template, and lld collects
 * the statics of inline functions. Every file's copy of such a record is linked; they share a twin. */
#if __SIZEOF_POINTER__ == 8
#define RELINK_POINTERS_(label, count) ".balign 8*" #count "\n" label ".quad "
#else
#define RELINK_POINTERS_(label, count) ".balign 4*" #count "\n" label ".long "
#endif
#ifdef __clang__
#define RELINK_ENTER_ ".pushsection "
#define RELINK_LEAVE_ "\n.popsection"
#else /* GNU as has no section stack for COFF. */
#define RELINK_ENTER_ ".section "
#define RELINK_LEAVE_ "\n.seh_code"
#endif
#ifdef __MINGW32__
#define RELINK_KEEP_TEXT_ ".section " RELINK_KEPT_ ",\"dw\"\n" RELINK_POINTERS_("", 1) "8875b"
#else
#define RELINK_KEEP_TEXT_
#endif
#define RELINK_RECORD_IN_ASSEMBLY_(id, twin) \
    __asm__ volatile(RELINK_ENTER_ RELINK_INDEX_ ",\"dw\"\n.balign 16\n8874:.zero 4*" \
        RELINK_TEXT_(RELINK_RESERVED_WORDS_) "\n" \
                     ".section " RELINK_RECORDS_ ",\"dr\"\n" RELINK_POINTERS_("8875:", 4) \
                         RELINK_OPERAND_(0) "," \
                     RELINK_OPERAND_(1) "," RELINK_OPERAND_(2) ",8874b\n" RELINK_KEEP_TEXT_ RELINK_LEAVE_ \
                     :: RELINK_SYMBOL_(&RELINK_VALUE_(id)), RELINK_SYMBOL_(&RELINK_NODE_(id)), \
                         RELINK_SYMBOL_(&twin));

#ifndef __cplusplus
#define RELINK_ADD_(name, key, id, identity, ...) \
    RELINK_DESCRIBE_(name, key, id, identity, __VA_ARGS__) RELINK_RECORD_(id, id)
#define RELINK_ADD_LOCAL_ RELINK_ADD_
#elif defined(__APPLE__)
/* dyld would bind the statics of an inline function to another image's. A hidden template copies them. */
extern "C++" {
template <class Entry, size_t length> struct relink_box {
    Entry value;
    relink_node head;
    char text[length];
};
template <class Source> __attribute__((used)) RELINK_HIDDEN_ void relink_place(Source *) {
    static constexpr auto copy = Source::described();
    RELINK_RECORD_OF_(copy.value, copy.head, own)
}
}
#define RELINK_ADD_(name, key, id, identity, ...) \
    _Pragma("clang diagnostic push") _Pragma("clang diagnostic ignored \"-Wbraced-scalar-init\"") \
    RELINK_UNUSED_ static constexpr relink_box<relink_type_##name, sizeof RELINK_NODE_TEXT_(name, identity)> \
        RELINK_NODE_(id) = {__VA_ARGS__, RELINK_NODE_VALUES_(name, key, identity)}; \
    _Pragma("clang diagnostic pop") \
    RELINK_UNUSED_ static struct { \
        static constexpr decltype(RELINK_NODE_(id)) described() { return RELINK_NODE_(id); } \
    } RELINK_VALUE_(id); \
    RELINK_UNUSED_ static struct { \
        __attribute__((used)) void instantiate() { relink_place(&RELINK_VALUE_(id)); } \
    } RELINK_SLOT_(id); \
    static_assert(sizeof RELINK_SLOT_(id), "instantiates the class");
#else
#if defined(_MSC_VER)
/* A twin's mangled name must be free of `id`, which differs between the files that include an inline
 * function. In this ABI an unnamed class is named after its variable, but a lambda is not. */
extern "C++" {
template <class> char relink_twin = 0;
}
#define RELINK_TAG_(id) RELINK_UNUSED_ static const auto RELINK_JOIN_(relink_tag_, id) = [] {};
#define RELINK_EMIT_(id) RELINK_RECORD_IN_ASSEMBLY_(id, relink_twin<decltype(RELINK_JOIN_(relink_tag_, id))>)
#elif defined(_WIN32) && (defined(__clang__) || defined(__SEH__))
#define RELINK_EMIT_(id) static char twin; RELINK_RECORD_IN_ASSEMBLY_(id, twin)
#else
#define RELINK_EMIT_(id) \
    RELINK_RECORD_(id, own) \
    static_assert(__builtin_has_attribute(relink_record_own, section), \
        "this gcc cannot place an entry in a template");
#endif
#ifndef RELINK_TAG_
#define RELINK_TAG_(id)
#endif
#define RELINK_ADD_(name, key, id, identity, ...) \
    RELINK_DESCRIBE_(name, key, id, identity, __VA_ARGS__) RELINK_TAG_(id) \
    RELINK_UNUSED_ static struct { \
        __attribute__((used, noinline)) RELINK_IN_ORDER_ static void slot() { RELINK_EMIT_(id) } \
    } RELINK_SLOT_(id); \
    static_assert(sizeof RELINK_SLOT_(id), "instantiates the class");
#endif

#else
/* Microsoft's compiler drops what nothing refers to under /GL, unless /include names it. That needs
 * an external name: if two files make the same one, the link fails, and RELINK_UNIT tells them apart. */
#pragma section(".relink", read)
#pragma section(".relinki", read, write)
#ifdef _M_IX86
#define RELINK_C_PREFIX_ "_"
#else
#define RELINK_C_PREFIX_ ""
#endif
#define RELINK_EXTERNAL_RECORD_(symbol, id, linkage) \
    __pragma(comment(linker, "/include:" RELINK_C_PREFIX_ RELINK_TEXT_(symbol))) \
    __declspec(allocate(".relinki")) __declspec(align(16)) static uint32_t \
        RELINK_JOIN_(relink_words_, id)[RELINK_RESERVED_WORDS_] = {0}; \
    RELINK_EXPORT_ linkage __declspec(allocate(".relink")) const relink_record symbol = { \
        &RELINK_VALUE_(id), &RELINK_NODE_(id).head, RELINK_NULL_, RELINK_JOIN_(relink_words_, id)};
#define RELINK_ADD_(name, key, id, identity, ...) \
    RELINK_DESCRIBE_(name, key, id, identity, __VA_ARGS__) \
    RELINK_EXTERNAL_RECORD_(RELINK_JOIN_(RELINK_JOIN_(relink_record_##name##_, RELINK_UNIT), \
                                         RELINK_JOIN_(RELINK_JOIN_(_, __LINE__), RELINK_JOIN_(_, id))), id, )
#define RELINK_ADD_INLINE_(name, key, id, ...) \
    RELINK_DESCRIBE_(name, key, name##_##id, #name ":" #id, __VA_ARGS__) \
    RELINK_EXTERNAL_RECORD_(relink_inline_##name##_##id, name##_##id, __declspec(selectany))
#endif
#endif

/* ---- Merging the modules' parts by key, ties in load order. Nothing is remembered between runs but
 * the cursor, so modules may come and go between walks. ---- */

#if defined(RELINK_NOTES_) || defined(RELINK_POOL_)
typedef struct relink_search {
    const relink_cursor *cursor;
    int backward, has_passed_cursor;
    int64_t parts;
    /* A rank is a key and a load order in one number, negated for a backward walk. */
    int64_t best_rank, second_rank, best_place, second_place;
    int32_t best_key, second_key;
    relink_part best;
    const relink_slot *split;
} relink_search;

RELINK_HELPER_ const relink_slot *relink_first_from(const relink_part *part, int64_t key) {
    size_t at;
    RELINK_BISECT_(at, RELINK_CAST_(size_t, part->last - part->first), part->first[at].key < key);
    return part->first + at;
}

RELINK_HELPER_ void relink_consider(void *context, const relink_part *part) {
    relink_search *search = RELINK_CAST_(relink_search *, context);
    const relink_cursor *cursor = search->cursor;
    const relink_slot *exhausted = search->backward ? part->first : part->last;
    const relink_slot *split = search->backward ? part->last : part->first;
    int64_t place = search->parts++;
    if (part->first == cursor->module) split = cursor->split, search->has_passed_cursor = 1;
    else if (cursor->module)
        split = relink_first_from(part, RELINK_CAST_(int64_t, cursor->key) + !search->has_passed_cursor);
    if (split == exhausted) return;
    int32_t key = split[-search->backward].key;
    int64_t rank = (key * (INT64_C(1) << 30) + place) * (search->backward ? -1 : 1);
    if (rank < search->best_rank) {
        search->second_rank = search->best_rank, search->second_place = search->best_place;
        search->second_key = search->best_key;
        search->best_rank = rank, search->best_place = place, search->best_key = key;
        search->best = *part, search->split = split;
    } else if (rank < search->second_rank) {
        search->second_rank = rank, search->second_place = place, search->second_key = key;
    }
}

typedef struct relink_question {
    const char *identity;
    int64_t earlier_parts;
    int is_held;
} relink_question;

RELINK_HELPER_ void relink_ask(void *context, const relink_part *part) {
    relink_question *question = RELINK_CAST_(relink_question *, context);
    if (question->earlier_parts-- > 0) question->is_held |= relink_holds_identity(part, question->identity);
}

/* Cuts a run before an inline entry, or down to one. Returns whether an earlier module holds that one. */
RELINK_HELPER_ int relink_cut_at_inline(relink_cursor *cursor, const relink_search *search) {
    int backward = search->backward;
    ptrdiff_t length = 0;
    relink_question question = {"", search->best_place, 0};
    while (length < cursor->last - cursor->first && !*question.identity) {
        question.identity =
            relink_identity_of(&search->best, backward ? cursor->last - 1 - length : cursor->first + length);
        length++;
    }
    if (!*question.identity) return 0;
    if (length == 1) relink_each_part(&cursor->list, relink_ask, &question);
    else length--;
    if (backward) cursor->first = cursor->last - length;
    else cursor->last = cursor->first + length;
    cursor->is_final = 0;
    return question.is_held;
}

/* The longest run of one module's slots that comes before anything left in the others. */
RELINK_RARE_ RELINK_HELPER_ relink_cursor relink_next_run(relink_cursor cursor, int backward) {
    for (int is_repeat = 1; is_repeat;) {
        relink_search search = {&cursor, backward, 0, 0, INT64_MAX, INT64_MAX, 0, 0, 0, 0,
                                {RELINK_NULL_, RELINK_NULL_, RELINK_NULL_, RELINK_NULL_}, RELINK_NULL_};
        relink_each_part(&cursor.list, relink_consider, &search);
        if (!search.split) return relink_only_run(cursor.list, RELINK_NULL_, RELINK_NULL_);
        const relink_slot *limit = backward ? search.best.first : search.best.last;
        cursor.is_final = search.second_rank == INT64_MAX;
        if (!cursor.is_final)
            limit = relink_first_from(&search.best,
                RELINK_CAST_(int64_t, search.second_key) + (search.best_place < search.second_place));
        cursor.first = backward ? limit : search.split;
        cursor.last = backward ? search.split : limit;
        is_repeat = search.best_place > 0 && relink_has_inlines(&search.best) &&
            relink_cut_at_inline(&cursor, &search);
        cursor.module = search.best.first;
        cursor.split = backward ? cursor.first : cursor.last;
        cursor.key = backward ? cursor.first->key : cursor.last[-1].key;
    }
    return cursor;
}

typedef struct relink_tally {
    size_t count;
    int may_repeat;
} relink_tally;

RELINK_HELPER_ void relink_count_part(void *context, const relink_part *part) {
    relink_tally *tally = RELINK_CAST_(relink_tally *, context);
    if (tally->count) tally->may_repeat |= relink_has_inlines(part);
    tally->count += RELINK_CAST_(size_t, part->last - part->first);
}

RELINK_HELPER_ size_t relink_total(relink_list list) {
    relink_tally tally = {0, 0};
    relink_each_part(&list, relink_count_part, &tally);
    if (!tally.may_repeat) return tally.count;
    tally.count = 0;
    for (relink_cursor cursor = relink_start(list); !cursor.is_final;) {
        cursor = relink_next_run(cursor, 0);
        tally.count += RELINK_CAST_(size_t, cursor.last - cursor.first);
    }
    return tally.count;
}

#define RELINK_EVERYWHERE_(name) relink_start(relink_list_##name())
#else
#define RELINK_EVERYWHERE_(name) relink_module_##name()
#endif

/* ---- Constructors: each entry has a static link, which a constructor appends to its list's chain.
 * The first walk sorts the chain. ---- */

#ifdef RELINK_CHAIN_
#ifndef RELINK_GNU_
#error "relink/list.h: this compiler has no usable sections or constructors. Define RELINK_LIST_USE_TABLE."
#endif

typedef struct relink_link {
    relink_slot slot; /* `source` is set once the link is chained. */
    struct relink_link *next, *previous;
} relink_link;

typedef struct relink_chain {
    relink_link *first, *last;
    uint32_t count, size, alignment, order;
} relink_chain;

RELINK_HELPER_ void relink_append(relink_list list, relink_link *link) {
    relink_chain *chain = RELINK_BITS_(relink_chain *, RELINK_BITS_(uintptr_t, list.home));
    if (link->slot.source++) return; /* Each file that includes an inline entry runs its constructor. */
    if (chain->count++) relink_check_shape(&list, chain->size, chain->alignment);
    chain->size = list.size, chain->alignment = list.alignment, chain->order = relink_untouched;
    *(chain->last ? &chain->last->next : &chain->first) = link;
    chain->last = link;
}

/* Takes `count` links from `*rest`, and returns them stably sorted. */
RELINK_HELPER_ relink_link *relink_merge_sort(relink_link **rest, uint32_t count) {
    relink_link *head = *rest, **tail = &head;
    if (count == 1) {
        *rest = head->next, head->next = RELINK_NULL_;
        return head;
    }
    relink_link *left = relink_merge_sort(rest, count / 2), *right = relink_merge_sort(rest, count - count / 2);
    while (left && right) {
        relink_link **lower = right->slot.key < left->slot.key ? &right : &left;
        *tail = *lower, tail = &(*lower)->next, *lower = *tail;
    }
    *tail = left ? left : right;
    return head;
}

RELINK_HELPER_ size_t relink_total(relink_list list) {
    const relink_chain *chain = RELINK_CAST_(const relink_chain *, list.home);
    if (chain->count) relink_check_shape(&list, chain->size, chain->alignment);
    return chain->count;
}

RELINK_HELPER_ relink_cursor relink_next_run(relink_cursor cursor, int backward) {
    relink_chain *chain = RELINK_BITS_(relink_chain *, RELINK_BITS_(uintptr_t, cursor.list.home));
    const relink_link *link = RELINK_BITS_(const relink_link *, cursor.split);
    if (link) {
        link = backward ? link->previous : link->next;
    } else if (relink_total(cursor.list)) {
        if (relink_claim(&chain->order)) {
            relink_link *rest = chain->first;
            chain->first = relink_merge_sort(&rest, chain->count), chain->last = RELINK_NULL_;
            for (rest = chain->first; rest; rest = rest->next) rest->previous = chain->last, chain->last = rest;
            RELINK_STORE_(&chain->order, relink_done);
        }
        link = backward ? chain->last : chain->first;
    }
    if (!link) return relink_only_run(cursor.list, RELINK_NULL_, RELINK_NULL_);
    cursor.first = cursor.split = &link->slot, cursor.last = cursor.first + 1;
    return cursor;
}

#define RELINK_DECLARE_(name) \
    RELINK_EXTERN_ relink_chain relink_chain_##name __attribute__((weak)) RELINK_HIDDEN_; \
    relink_chain relink_chain_##name = {RELINK_NULL_, RELINK_NULL_, 0, 0, 0, 0}; \
    RELINK_UNUSED_ static inline relink_cursor relink_module_##name(void) { \
        relink_list list = {#name, sizeof(relink_type_##name), RELINK_ALIGNOF_(relink_type_##name), \
                            &relink_chain_##name, RELINK_NULL_}; \
        return relink_start(list); \
    }

#define RELINK_APPEND_(name, key, id) \
    static relink_link link = {{&RELINK_VALUE_(id), RELINK_CAST_(int32_t, key), 0}, RELINK_NULL_, \
        RELINK_NULL_}; \
    relink_append(relink_module_##name().list, &link);

/* The earliest priority, so that the program's own constructors find whole lists. */
#define RELINK_CONSTRUCTOR_ __attribute__((used, constructor(101))) RELINK_IN_ORDER_

#ifdef __cplusplus
/* gcc takes no member of a local class for a constructor, but a template can call one. */
extern "C++" template <class Entry> RELINK_CONSTRUCTOR_ RELINK_HIDDEN_ void relink_construct() { Entry::append(); }

#define RELINK_ADD_(name, key, id, identity, ...) \
    RELINK_USED_ static constexpr relink_type_##name RELINK_VALUE_(id) = __VA_ARGS__; \
    RELINK_UNUSED_ static struct { \
        static void append() { RELINK_APPEND_(name, key, id) } \
        __attribute__((used)) void instantiate() { relink_instantiate(this); } \
    } RELINK_SLOT_(id); \
    static_assert(sizeof RELINK_SLOT_(id), "instantiates the class");
extern "C++" template <class Entry> void relink_instantiate(Entry *) { relink_construct<Entry>(); }
#else
#define RELINK_ADD_(name, key, id, identity, ...) \
    static const relink_type_##name RELINK_VALUE_(id) = __VA_ARGS__; \
    RELINK_CONSTRUCTOR_ static void RELINK_SLOT_(id)(void) { RELINK_APPEND_(name, key, id) }
#endif
#endif

/* ---- A table: entries are plain external constants, and `relink table` writes their slots. ---- */

#ifdef RELINK_TABLE_
typedef struct relink_table {
    const relink_slot *slots;
    uint32_t count, size, alignment;
} relink_table;

RELINK_HELPER_ relink_cursor relink_table_cursor(relink_list list, const relink_table *table) {
    if (table->count) relink_check_shape(&list, table->size, table->alignment);
    return relink_only_run(list, table->slots, table->slots + table->count);
}

RELINK_HELPER_ size_t relink_total(relink_list list) { return RELINK_CAST_(const relink_table *,
    list.home)->count; }
RELINK_HELPER_ relink_cursor relink_next_run(relink_cursor cursor, int backward) { return (void)backward,
    cursor; }

#define RELINK_DECLARE_(name) \
    RELINK_EXTERN_ const relink_table relink_table_##name; \
    RELINK_UNUSED_ static inline relink_cursor relink_module_##name(void) { \
        relink_list list = {#name, sizeof(relink_type_##name), RELINK_ALIGNOF_(relink_type_##name), \
                            &relink_table_##name, RELINK_NULL_}; \
        return relink_table_cursor(list, &relink_table_##name); \
    }

/* The node refers to a name that the table defines, so that a table without this entry does not link. */
#define RELINK_TABLED_(name, key, id, identity, linkage, ...) \
    RELINK_EXTERN_ const char RELINK_JOIN_(relink_regenerate_the_table_for_, id); \
    struct RELINK_SLOT_(id) { RELINK_NODE_FIELDS_(name, identity) const char *proof; }; \
    RELINK_EXPORT_ linkage RELINK_CONSTANT_ relink_type_##name RELINK_VALUE_(id) = __VA_ARGS__; \
    RELINK_EXPORT_ linkage const struct RELINK_SLOT_(id) RELINK_NODE_(id) = { \
        RELINK_NODE_VALUES_(name, key, identity), &RELINK_JOIN_(relink_regenerate_the_table_for_, id)};
#ifdef RELINK_UNIT
#define RELINK_ADD_(name, key, id, identity, ...) \
    RELINK_TABLED_(name, key, RELINK_JOIN_(RELINK_UNIT, RELINK_JOIN_(_, id)), "", , __VA_ARGS__)
#else
#define RELINK_ADD_(...) RELINK_ASSERT_(0, "RELINK_LIST_USE_TABLE needs -DRELINK_UNIT=a_name_for_this_file");
#endif
#ifdef _WIN32
#define RELINK_ADD_INLINE_(name, key, id, ...) \
    RELINK_TABLED_(name, key, name##_##id, #id, __declspec(selectany), __VA_ARGS__)
#else
#define RELINK_ADD_INLINE_(name, key, id, ...) \
    RELINK_TABLED_(name, key, name##_##id, #id, __attribute__((weak)), __VA_ARGS__)
#endif
#endif

/* ---- The interface. Each macro passes its arguments on once, so that they may be macros too. ---- */

RELINK_FAST_ int relink_has_more(relink_cursor *cursor, int backward) {
    if (RELINK_LIKELY_(cursor->first != cursor->last)) return 1;
    if (cursor->is_final) return 0;
    *cursor = relink_next_run(*cursor, backward);
    return cursor->first != cursor->last;
}

RELINK_FAST_ size_t relink_count(relink_cursor cursor) {
    return cursor.is_final ? RELINK_CAST_(size_t, cursor.last - cursor.first) : relink_total(cursor.list);
}

RELINK_FAST_ const void *relink_get(relink_cursor cursor, size_t index) {
    for (; relink_has_more(&cursor, 0); cursor.first = cursor.last) {
        size_t length = RELINK_CAST_(size_t, cursor.last - cursor.first);
        if (index < length) return RELINK_ENTRY_OF_(cursor.first + index);
        index -= length;
    }
    return RELINK_NULL_;
}

#define RELINK_LIST(name, ...) RELINK_LIST_(name, __VA_ARGS__)
#define RELINK_LIST_(name, ...) \
    RELINK_TYPEDEF_(relink_type_##name, __VA_ARGS__); \
    RELINK_DECLARE_(name) \
    RELINK_ASSERT_(sizeof(relink_type_##name) > 0, "an entry cannot be empty")

#define RELINK_CHECK_KEY_(key) \
    RELINK_ASSERT_(RELINK_CAST_(long long, key) == RELINK_CAST_(int32_t, key), "a key must fit an int32_t")
#define RELINK_NUMBERED_(add, name, key, identity, ...) \
    RELINK_QUIET_ RELINK_CALL_(add, name, key, __COUNTER__, identity, __VA_ARGS__) \
        RELINK_LOUD_ RELINK_CHECK_KEY_(key)
#define RELINK_CALL_(add, name, key, id, identity, ...) add(name, key, id, identity, __VA_ARGS__)

#ifndef RELINK_ADD_LOCAL_
#ifdef __cplusplus
#define RELINK_ADD_LOCAL_ RELINK_ADD_
#else
#define RELINK_ADD_LOCAL_(...) RELINK_ASSERT_(0, "with this mechanism, C entries must be at file scope");
#endif
#endif

#define RELINK_ENTRY(name, ...) RELINK_NUMBERED_(RELINK_ADD_, name, 0, "", __VA_ARGS__)
#define RELINK_ENTRY_AT(name, key, ...) RELINK_NUMBERED_(RELINK_ADD_, name, key, "", __VA_ARGS__)
#define RELINK_LOCAL_ENTRY(name, ...) RELINK_NUMBERED_(RELINK_ADD_LOCAL_, name, 0, "", __VA_ARGS__)
#define RELINK_LOCAL_ENTRY_AT(name, key, ...) RELINK_NUMBERED_(RELINK_ADD_LOCAL_, name, key, "", __VA_ARGS__)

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

extern "C++" {
namespace relink {

/* A view of a list, for range-based `for` and the standard algorithms. */
template <class Entry, bool backward = false> class range {
  public:
    class iterator {
      public:
        using iterator_category = std::forward_iterator_tag;
        using value_type = Entry;
        using difference_type = ptrdiff_t;
        using pointer = const Entry *;
        using reference = const Entry &;

        iterator() : cursor_() {}
        explicit iterator(relink_cursor cursor) : cursor_(cursor) { relink_has_more(&cursor_, backward); }
        pointer operator->() const {
            return static_cast<pointer>(RELINK_ENTRY_OF_(backward ? cursor_.last - 1 : cursor_.first));
        }
        reference operator*() const { return *operator->(); }
        iterator &operator++() {
            backward ? --cursor_.last : ++cursor_.first;
            relink_has_more(&cursor_, backward);
            return *this;
        }
        iterator operator++(int) {
            iterator old = *this;
            ++*this;
            return old;
        }
        bool operator==(const iterator &other) const {
            if (is_end() || other.is_end()) return is_end() == other.is_end();
            return backward ? cursor_.last == other.cursor_.last : cursor_.first == other.cursor_.first;
        }
        bool operator!=(const iterator &other) const { return !(*this == other); }

      private:
        bool is_end() const { return cursor_.first == cursor_.last; }
        relink_cursor cursor_;
    };

    explicit range(relink_cursor start) : start_(start) {}
    iterator begin() const { return iterator(start_); }
    iterator end() const { return iterator(); }
    size_t size() const { return relink_count(start_); }
    bool empty() const { return begin() == end(); }
    range<Entry, !backward> reversed() const { return range<Entry, !backward>(start_); }
    const Entry &operator[](size_t index) const {
        return *static_cast<const Entry *>(relink_get(start_, backward ? size() - 1 - index : index));
    }

  private:
    relink_cursor start_;
};

} /* namespace relink */
}
#endif

#endif

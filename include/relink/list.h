/* Link-time lists for C11 and C++11: many files add entries, with no central table.
 *
 *     RELINK_LIST(commands, struct command);              // in a header, at file or namespace scope
 *     RELINK_ENTRY(commands, {"help", show_help});        // in any file
 *     RELINK_ENTRY_AT(commands, -10, {"quit", quit});     // lower keys come first; the default is 0
 *     RELINK_FOR_EACH(commands, it) { puts(it->name); }   // `it` points to a const entry
 *
 * Adding                          Reading every loaded module     Reading this module alone
 *   RELINK_ENTRY                    RELINK_FOR_EACH                 RELINK_MODULE_FOR_EACH
 *   RELINK_ENTRY_AT                 RELINK_FOR_EACH_REVERSE         RELINK_MODULE_FOR_EACH_REVERSE
 *   RELINK_INLINE_ENTRY (C++)       RELINK_COUNT                    RELINK_MODULE_COUNT
 *   RELINK_INLINE_ENTRY_AT (C++)    RELINK_GET                      RELINK_MODULE_GET
 *                                   RELINK_RANGE (C++)              RELINK_MODULE_RANGE (C++)
 *
 * Names that start with `relink_` or end with `_` are private. docs/lists.md is the manual. */
#ifndef RELINK_LIST_H
#define RELINK_LIST_H

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define RELINK_LIST_FORMAT 1

#define RELINK_JOIN_(a, b) RELINK_JOIN_NOW_(a, b)
#define RELINK_JOIN_NOW_(a, b) a##b
#define RELINK_TEXT_(a) RELINK_TEXT_NOW_(a)
#define RELINK_TEXT_NOW_(a) #a

#ifdef __cplusplus
#define RELINK_CAST_(type, value) (static_cast<type>(value))
#define RELINK_BITS_(type, value) (reinterpret_cast<type>(value))
#define RELINK_NULL_ nullptr
#define RELINK_ALIGNOF_ alignof
#define RELINK_ASSERT_ static_assert
#define RELINK_CONSTANT_ static constexpr
#define RELINK_EXTERN_ extern "C"
#else
#define RELINK_CAST_(type, value) ((type)(value))
#define RELINK_BITS_(type, value) ((type)(value))
#define RELINK_NULL_ NULL
#define RELINK_ALIGNOF_ _Alignof
#define RELINK_ASSERT_ _Static_assert
#define RELINK_CONSTANT_ static const
#define RELINK_EXTERN_ extern
#endif

#define RELINK_HELPER_ __attribute__((unused)) static inline

typedef struct relink_slot {
    int32_t entry;
    int32_t key;
} relink_slot;

RELINK_HELPER_ const void *relink_follow(const int32_t *field) {
    return RELINK_BITS_(const void *, RELINK_BITS_(uintptr_t, field) + RELINK_CAST_(uintptr_t, *field));
}
RELINK_HELPER_ int32_t relink_distance(const int32_t *field, const void *target) {
    return RELINK_CAST_(int32_t, RELINK_BITS_(uintptr_t, target) - RELINK_BITS_(uintptr_t, field));
}

typedef struct relink_span {
    const relink_slot *first, *last;
} relink_span;

RELINK_HELPER_ int relink_before(relink_slot a, relink_slot b) {
    return a.key != b.key ? a.key < b.key : a.entry < b.entry;
}
RELINK_HELPER_ void relink_sift(relink_slot *heap, size_t at, size_t count) {
    relink_slot moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && relink_before(heap[child], heap[child + 1])) child++;
        if (!relink_before(moving, heap[child])) break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}
RELINK_HELPER_ relink_span relink_ordered(const relink_slot *slots, const relink_slot *stop, relink_slot *index, int *state) {
    __asm__("" : "+r"(slots), "+r"(stop), "+r"(index));
    size_t count = RELINK_CAST_(size_t, stop - slots);
    int now = __atomic_load_n(state, __ATOMIC_ACQUIRE);
    if (now == 0 && __atomic_compare_exchange_n(state, &now, 1, 0, __ATOMIC_ACQUIRE, __ATOMIC_ACQUIRE)) {
        now = 2;
        for (size_t i = 1; i < count; i++)
            if (slots[i].key < slots[i - 1].key) now = 3;
        if (now == 3) {
            for (size_t i = 0; i < count; i++) index[i].entry = RELINK_CAST_(int32_t, i), index[i].key = slots[i].key;
            for (size_t i = count / 2; i--;) relink_sift(index, i, count);
            for (size_t i = count; --i;) {
                relink_slot top = index[0];
                index[0] = index[i], index[i] = top;
                relink_sift(index, 0, i);
            }
            for (size_t i = 0; i < count; i++)
                index[i].entry = relink_distance(&index[i].entry, relink_follow(&slots[index[i].entry].entry));
        }
        __atomic_store_n(state, now, __ATOMIC_RELEASE);
    }
    while (now < 2) now = __atomic_load_n(state, __ATOMIC_ACQUIRE);
    relink_span span = {now == 3 ? index : slots, now == 3 ? index + count : stop};
    return span;
}

#if defined(__aarch64__) || defined(__riscv)
#define RELINK_SYMBOL_ "S"
#define RELINK_OPERAND_(n) "%" #n
#elif defined(__clang__) && (defined(__x86_64__) || defined(__i386__)) && __clang_major__ >= 18
#define RELINK_SYMBOL_ "Ws"
#define RELINK_OPERAND_(n) "%p" #n
#elif !defined(__clang__) && (defined(__x86_64__) || defined(__i386__))
#define RELINK_SYMBOL_ "X"
#define RELINK_OPERAND_(n) "%p" #n
#else
#define RELINK_SYMBOL_ "i"
#define RELINK_OPERAND_(n) "%c" #n
#endif
#ifdef __clang__
#define RELINK_EMITTER_ __attribute__((used, noinline))
#else
#define RELINK_EMITTER_ __attribute__((used, noinline, no_reorder))
#endif

#define RELINK_MARKER_(symbol)                                                                     \
    ".ifndef " symbol "\n.pushsection .rodata." symbol ",\"a\",%%progbits\n.weak " symbol          \
    "\n.hidden " symbol "\n" symbol ":.byte 0\n.popsection\n.endif\n"

#define RELINK_LIST(name, ...) RELINK_LIST_(name, __VA_ARGS__)
#define RELINK_LIST_(name, ...)                                                                    \
    typedef __VA_ARGS__ relink_type_##name;                                                        \
    extern const relink_slot relink_start_##name[] __asm__("__start_relink_" #name "_slots")       \
        __attribute__((weak, visibility("hidden")));                                               \
    extern const relink_slot relink_stop_##name[] __asm__("__stop_relink_" #name "_slots")         \
        __attribute__((weak, visibility("hidden")));                                               \
    extern relink_slot relink_index_##name[] __asm__("__start_relink_" #name "_index")             \
        __attribute__((weak, visibility("hidden")));                                               \
    extern int relink_state_##name __asm__("__relink_state_" #name)                                \
        __attribute__((weak, visibility("hidden")));                                               \
    RELINK_HELPER_ relink_span relink_span_##name(void) {                                          \
        __asm__ volatile(RELINK_MARKER_("__relink_walks_" #name)                                   \
                         ".ifndef .Lrelink_state_" #name "\n.pushsection .bss.relink,\"aw\",%%nobits\n.balign 4\n" \
                         ".weak __relink_state_" #name "\n.hidden __relink_state_" #name "\n.Lrelink_state_" #name ":\n__relink_state_" #name ":.zero 4\n.popsection\n.endif\n" \
                         ".weak __start_relink_" #name "_slots,__stop_relink_" #name "_slots,__start_relink_" #name "_index\n" \
                         ".hidden __start_relink_" #name "_slots,__stop_relink_" #name "_slots,__start_relink_" #name "_index" ::); \
        return relink_ordered(relink_start_##name, relink_stop_##name, relink_index_##name, &relink_state_##name); \
    }                                                                                              \
    RELINK_ASSERT_(sizeof(relink_type_##name) > 0, "a list's entries need a complete type")

#define RELINK_SLOT_(name, key, entry)                                                             \
    __asm__ volatile(RELINK_MARKER_("__relink_holds_" #name) ".hidden " RELINK_OPERAND_(0) "\n"    \
                     ".pushsection relink_" #name "_slots,\"aR?\",%%progbits\n.balign 4\n"         \
                     ".long " RELINK_OPERAND_(0) "-.,%c1\n.popsection\n"                           \
                     ".pushsection relink_" #name "_index,\"awR?\",%%nobits\n.balign 4\n.zero 8\n.popsection" \
                     :: RELINK_SYMBOL_(&entry), "i"(RELINK_CAST_(int32_t, key)))

#ifdef __cplusplus
#define RELINK_ADD_(name, key, id, ...)                                                            \
    RELINK_CONSTANT_ relink_type_##name RELINK_JOIN_(relink_entry_, id) = __VA_ARGS__;             \
    __attribute__((unused)) static struct {                                                        \
        RELINK_EMITTER_ static void slot() { RELINK_SLOT_(name, key, RELINK_JOIN_(relink_entry_, id)); } \
    } RELINK_JOIN_(relink_slot_, id)
#else
#define RELINK_ADD_(name, key, id, ...)                                                            \
    RELINK_CONSTANT_ relink_type_##name RELINK_JOIN_(relink_entry_, id) = __VA_ARGS__;             \
    RELINK_EMITTER_ static void RELINK_JOIN_(relink_slot_, id)(void) {                             \
        RELINK_SLOT_(name, key, RELINK_JOIN_(relink_entry_, id));                                  \
    }                                                                                              \
    RELINK_ASSERT_(1, "")
#endif
#define RELINK_ENTRY(name, ...) RELINK_ADD_(name, 0, RELINK_UNIQUE_, __VA_ARGS__)
#define RELINK_ENTRY_AT(name, key, ...) RELINK_ADD_(name, key, RELINK_UNIQUE_, __VA_ARGS__)

#define RELINK_WALK_(name, it)                                                                     \
    for (relink_span relink_walk_##it = relink_span_##name(), *relink_once_##it = &relink_walk_##it; \
         relink_once_##it; relink_once_##it = RELINK_NULL_)                                        \
        for (const relink_type_##name *it; relink_walk_##it.first != relink_walk_##it.last &&      \
             (it = RELINK_CAST_(const relink_type_##name *, relink_follow(&relink_walk_##it.first++->entry)), 1);)
#define RELINK_COUNT_(name) RELINK_CAST_(size_t, relink_span_##name().last - relink_span_##name().first)
#define RELINK_GET_(name, i) RELINK_CAST_(const relink_type_##name *, relink_follow(&relink_span_##name().first[i].entry))
#define RELINK_MODULE_FOR_EACH(name, it) RELINK_WALK_(name, it)
#define RELINK_MODULE_COUNT(name) RELINK_COUNT_(name)
#define RELINK_MODULE_GET(name, i) RELINK_GET_(name, i)
#define RELINK_FOR_EACH(name, it) RELINK_WALK_(name, it)
#define RELINK_COUNT(name) RELINK_COUNT_(name)
#define RELINK_GET(name, i) RELINK_GET_(name, i)

/* Last, so that nothing else is spared warnings: clang's -Wpedantic objects to __COUNTER__. */
#if defined(__clang__) && __INCLUDE_LEVEL__
#pragma clang system_header
#endif
#define RELINK_UNIQUE_ __COUNTER__

#endif

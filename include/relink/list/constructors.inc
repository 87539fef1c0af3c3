/* Constructors: each entry has a static link, which a constructor appends to its list's chain.
 * The first walk sorts the chain. */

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
    RELINK_UNUSED_ static RELINK_INLINE_ relink_cursor relink_module_##name(void) { \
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

#if defined(__cplusplus) && !defined(RELINK_CXX98_)
/* gcc takes no member of a local class for a constructor, but a template can call one. */
extern "C++" template <class Entry> RELINK_CONSTRUCTOR_ RELINK_HIDDEN_ void relink_construct() { Entry::append(); }

#define RELINK_ADD_(name, key, id, identity, ...) \
    RELINK_USED_ static constexpr relink_type_##name RELINK_VALUE_(id) = __VA_ARGS__; \
    RELINK_UNUSED_ static struct { \
        static void append() { RELINK_APPEND_(name, key, id) } \
        __attribute__((used)) void instantiate() { relink_instantiate(this); } \
    } RELINK_SLOT_(id); \
    RELINK_ASSERT_(sizeof RELINK_SLOT_(id), "instantiates the class");
extern "C++" template <class Entry> void relink_instantiate(Entry *) { relink_construct<Entry>(); }
#else
#define RELINK_ADD_(name, key, id, identity, ...) \
    static RELINK_CONSTANT_ relink_type_##name RELINK_VALUE_(id) = __VA_ARGS__; \
    RELINK_CONSTRUCTOR_ static void RELINK_SLOT_(id)(void) { RELINK_APPEND_(name, key, id) }
#endif

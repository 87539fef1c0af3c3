/* COFF and Mach-O: section names are short, so all lists share one pool of records. The first
 * walk sorts a module's pool by list and key into a second section, skipping the zeros with which
 * a linker may pad. The image's own headers lead to both. */

typedef struct relink_record {
    const void *entry;
    const relink_node *node;
    const void *twin; /* If set, records that agree in it are copies of one inline entry. */
    void *reserved;   /* This entry's share of the index section, which the reference keeps. */
} relink_record;

#define RELINK_RESERVED_WORDS_ 12
#define RELINK_DECLARE_(name) \
    RELINK_UNUSED_ static RELINK_INLINE_ relink_list relink_list_##name(void) { \
        relink_list list = {#name, sizeof(relink_type_##name), RELINK_ALIGNOF_(relink_type_##name), \
                            RELINK_THIS_IMAGE_, RELINK_NULL_}; \
        return list; \
    } \
    RELINK_UNUSED_ static RELINK_INLINE_ relink_cursor relink_module_##name(void) { \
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
    uint32_t left;
    for (left = relink_read(header + 6, 2); left; left--, section += 40) {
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

/* The index section becomes: the state, `indexed` sorted slots, and the inline records by identity.
 * A list whose records disagree gets a null first entry, so that only reading that list fails. */
RELINK_HELPER_ void relink_order_pool(const relink_record *records, size_t places, relink_state *state) {
    uint32_t count = 0, found = 0, kept = 0, inline_count = 0, start = 0, i;
    for (i = 0; i < places; i++) count += records[i].node != RELINK_NULL_;
    relink_slot *slots = RELINK_BITS_(relink_slot *, state + 1);
    uint32_t *order = RELINK_BITS_(uint32_t *, slots + count);
    for (i = 0; i < places; i++) {
        if (!records[i].node) continue;
        if (records[i].node->format != RELINK_LIST_FORMAT) RELINK_LIST_FAIL("(any)", RELINK_OTHER_FORMAT_);
        order[found++] = i;
    }
    relink_sort(order, count, relink_twin_before, records);
    for (i = 0; i < count; i++)
        if (!kept || !records[order[i]].twin || records[order[i]].twin != records[order[kept - 1]].twin)
            order[kept++] = order[i];
    relink_sort(order, kept, relink_key_before, records);
    for (i = 0; i < kept; i++) {
        const relink_node *node = records[order[i]].node, *other = records[order[start]].node;
        slots[i].entry = records[order[i]].entry, slots[i].key = node->key, slots[i].source = order[i];
        if (relink_compare_text(relink_text(records, order[i], 0), relink_text(records, order[start], 0))) start = i;
        else if (node->size != other->size || node->alignment != other->alignment) slots[start].entry = RELINK_NULL_;
    }
    order = RELINK_BITS_(uint32_t *, slots + kept);
    for (i = 0; i < kept; i++)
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
    if (first != last && !part.first->entry) RELINK_LIST_FAIL(list->name, RELINK_OTHER_SHAPE_);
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
    unsigned long size = 0, i;
    void *this_process = RELINK_BITS_(void *, ~RELINK_CAST_(uintptr_t, 0));
    if (!K32EnumProcessModules(this_process, images, sizeof images, &size) || size > sizeof images)
        RELINK_LIST_FAIL(list->name, "the loaded modules cannot be listed, or are more than 2048");
    for (i = 0; i < size / sizeof(void *); i++) {
        relink_part part = relink_part_of(list, images[i]);
#else
    const void *image;
    uint32_t i;
    for (i = 0; i < relink_image_count() && (image = relink_image_at(i)); i++) {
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

#if defined(RELINK_CXX98_) && defined(__APPLE__)
#define RELINK_ADD_(...) RELINK_ASSERT_(0, "on Mach-O, entries in C++ need C++11");
#elif !defined(__cplusplus)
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
    RELINK_ASSERT_(sizeof RELINK_SLOT_(id), "instantiates the class");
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
    RELINK_ASSERT_(__builtin_has_attribute(relink_record_own, section), \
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
    RELINK_ASSERT_(sizeof RELINK_SLOT_(id), "instantiates the class");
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

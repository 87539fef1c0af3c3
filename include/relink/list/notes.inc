/* ELF under an operating system: one note per module and list leads to its sections. */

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
               "8871:.long " RELINK_TEXT_(RELINK_LIST_FORMAT) "," #role ",48," \
                   RELINK_NUMBER_(0) "," RELINK_NUMBER_(1) "\n" offsets \
               ".asciz \"" #name "\"\n8872:.balign 4")
#define RELINK_OFFSET_(symbol) ".hidden " symbol "\n.long " symbol "-.\n"
#define RELINK_SHAPE_(name) RELINK_SHAPE_RECORD_(name, "a")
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
    RELINK_NOTE_(name, 2, ".zero 28\n") RELINK_WEAK_BOUNDS_(name) RELINK_WEAK_(RELINK_BOUND_("start", name, "index"))

/* An inline entry's identity is the one given, or else its function's mangled name. Outside a COMDAT
 * group all three pieces land in one section, and the zero in the middle ends the string early. */
#define RELINK_IDENTITY_(given) \
    "8873f-.," RELINK_NUMBER_(3) "\n.popsection\n" \
    RELINK_IN_(".rodata.relink_identity", "\"a?\",%%progbits", \
               "8873:\n.ifnc \"" given "\",\"\"\n.asciz \"" given "\"\n.endif") \
    RELINK_IN_(".rodata.relink_identity", "\"a\",%%progbits", ".byte 0") \
    ".pushsection .rodata.relink_identity,\"a?\",%%progbits\n.asciz \"" RELINK_OPERAND_(4) "\""
#define RELINK_NO_IDENTITY_ "0," RELINK_NUMBER_(3)
#define RELINK_MORE_OPERANDS_(key) RELINK_SYMBOL_(RELINK_LIST_FILE), "i"(__LINE__)
#define RELINK_SLOT_TEXT_(name, identity) \
    RELINK_SLOT_IN_("relink_" #name "_slots", "a") \
    RELINK_IN_("relink_" #name "_index", "\"awR?\",%%nobits", ".balign 4\n.zero 16") \
    RELINK_IN_("relink_" #name "_about", "\"aR?\",%%progbits", \
               ".balign 4\n.long " RELINK_OPERAND_(0) "-.," RELINK_OPERAND_(2) "-.," identity)

#define RELINK_DECLARE_MODULE_(name) \
    RELINK_DECLARE_BOUNDS_(name) \
    RELINK_BOUND_SYMBOL_(relink_slot, relink_index_##name, RELINK_BOUND_("start", name, "index")); \
    RELINK_BOUND_SYMBOL_(relink_state, relink_state_##name, "__relink_state_" #name); \
    __extension__ RELINK_UNUSED_ static RELINK_INLINE_ relink_list relink_list_##name(void) { \
        relink_list list = {#name, sizeof(relink_type_##name), RELINK_ALIGNOF_(relink_type_##name), \
                            relink_first_##name, relink_last_##name}; \
        __asm__ volatile(RELINK_ROLE_(name, "walks", RELINK_WALKS_(name)) :: RELINK_SHAPE_OPERANDS_(name)); \
        /* The compiler must not reason about bounds that it takes for separate arrays. */ \
        __asm__("" : "+r"(list.home), "+r"(list.home_end)); \
        return list; \
    } \
    RELINK_UNUSED_ RELINK_RARE_ static RELINK_INLINE_ void relink_prepare_##name(void) { \
        relink_list list = relink_list_##name(); \
        relink_order(list, relink_shapes_##name, relink_shapes_end_##name, \
                     RELINK_CAST_(const relink_slot *, list.home), relink_own_count(list), \
                     relink_index_##name, relink_state_##name); \
    } \
    RELINK_UNUSED_ static RELINK_INLINE_ relink_cursor relink_module_##name(void) { \
        relink_list list; \
        const relink_slot *first, *last; \
        if (RELINK_LOAD_(&relink_state_##name->order) != relink_done) relink_prepare_##name(); \
        list = relink_list_##name(); \
        first = RELINK_CAST_(const relink_slot *, list.home); \
        last = RELINK_CAST_(const relink_slot *, list.home_end); \
        if (relink_state_##name->indexed) first = relink_index_##name, last = first + relink_own_count(list); \
        return relink_only_run(list, first, last); \
    }

RELINK_FAST_ size_t relink_own_count(relink_list list) {
    return (RELINK_BITS_(uintptr_t, list.home_end) - RELINK_BITS_(uintptr_t, list.home)) / sizeof(relink_slot);
}

RELINK_HELPER_ int relink_key_before(const void *context, uint32_t a, uint32_t b) {
    const relink_slot *slots = RELINK_CAST_(const relink_slot *, context);
    return slots[a].key != slots[b].key ? slots[a].key < slots[b].key : a < b;
}

/* Slots that are in key order are walked where they are. Others are copied to the index, sorted. */
RELINK_HELPER_ void relink_order(relink_list list, const uint32_t *shapes, const uint32_t *shapes_end,
                                 const relink_slot *slots, size_t count, relink_slot *index,
                                     relink_state *state) {
    relink_check_shapes(list.name, list.size, list.alignment, shapes, shapes_end);
    if (!relink_claim(&state->order)) return;
    int is_unsorted = 0;
    size_t i;
    for (i = 1; i < count; i++) is_unsorted |= slots[i].key < slots[i - 1].key;
    if (is_unsorted) {
        uint32_t *order = RELINK_BITS_(uint32_t *, index + count);
        for (i = 0; i < count; i++) order[i] = RELINK_CAST_(uint32_t, i);
        relink_sort(order, count, relink_key_before, slots);
        for (i = 0; i < count; i++) {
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
    size_t i;
    (void)size;
    for (i = 0; i < image->segment_count; i++) {
        if (image->segments[i].type != 4 /* PT_NOTE */) continue;
        const uint32_t *word = RELINK_BITS_(const uint32_t *, image->base + image->segments[i].address);
        uint64_t left, length;
        /* Notes step by 4 bytes, even in a segment that claims an alignment of 8. */
        for (left = image->segments[i].size / 4; left >= 3; left -= length, word += length) {
            length = 3 + (RELINK_CAST_(uint64_t, word[0]) + 3) / 4 + (RELINK_CAST_(uint64_t, word[1]) + 3) / 4;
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
    uint32_t count = RELINK_CAST_(uint32_t, part->last - part->first), found = 0, i;
    uint32_t *words = RELINK_BITS_(uint32_t *, RELINK_FOLLOW_(relink_slot *, note->index) + count);
    relink_inlines inlines = {RELINK_FOLLOW_(const relink_about *, note->about), words, words + count};
    if (relink_claim(&part->state->identities)) {
        for (i = 0; i < count; i++)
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

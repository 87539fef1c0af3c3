/* Merging the modules' parts by key, ties in load order. Nothing is remembered between runs but
 * the cursor, so modules may come and go between walks. */

#define RELINK_NO_RANK_ RELINK_CAST_(int64_t, ~RELINK_CAST_(uint64_t, 0) >> 1)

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
    int64_t rank = (RELINK_CAST_(int64_t, key) * (1 << 30) + place) * (search->backward ? -1 : 1);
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
    int is_repeat = 1;
    while (is_repeat) {
        relink_search search = {&cursor, backward, 0, 0, RELINK_NO_RANK_, RELINK_NO_RANK_, 0, 0, 0, 0,
                                {RELINK_NULL_, RELINK_NULL_, RELINK_NULL_, RELINK_NULL_}, RELINK_NULL_};
        relink_each_part(&cursor.list, relink_consider, &search);
        if (!search.split) return relink_only_run(cursor.list, RELINK_NULL_, RELINK_NULL_);
        const relink_slot *limit = backward ? search.best.first : search.best.last;
        cursor.is_final = search.second_rank == RELINK_NO_RANK_;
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
    relink_cursor cursor = relink_start(list);
    while (!cursor.is_final) {
        cursor = relink_next_run(cursor, 0);
        tally.count += RELINK_CAST_(size_t, cursor.last - cursor.first);
    }
    return tally.count;
}

#define RELINK_EVERYWHERE_(name) relink_start(relink_list_##name())

/* Doing something once, on first use, from any thread. */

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

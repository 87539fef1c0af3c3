/* Part of relink/test.h: the ASSERT_ and EXPECT_ macros.
 *
 * A failed ASSERT_ returns from the function, and a failed EXPECT_ goes on. Both work wherever an
 * `int *utest_result` is in scope. Operands are evaluated once, from left to right. The message of
 * a _MSG form is evaluated only on failure. */

#define RELINK_TEST_QUOTE_(line) RELINK_TEST_QUOTE_NOW_(line)
#define RELINK_TEST_QUOTE_NOW_(line) #line
#define RELINK_TEST_AT_(check) __FILE__ ":" RELINK_TEST_QUOTE_(__LINE__) ": failed: " check

/* Compares at most `limit` bytes, and reads no more. A null pointer equals only another. */
RELINK_TEST_FUNCTION_ int relink_test_strings_fail(int *result, const char *check, int want_equal,
                                                   const char *left, const char *right, size_t limit) {
    size_t left_size = 0, right_size = 0;
    while (left && left_size < limit && left[left_size]) left_size++;
    while (right && right_size < limit && right[right_size]) right_size++;
    int equal = left && right ? left_size == right_size && !memcmp(left, right, left_size) : left == right;
    if (equal == want_equal) return 0;
    relink_test_fail(result, check);
    relink_test_show(" left", relink_test_text, left, left_size);
    relink_test_show("right", relink_test_text, right, right_size);
    return 1;
}

/* A NaN is near nothing, and an infinity is near itself. */
RELINK_TEST_FUNCTION_ int relink_test_near_fails(int *result, const char *check, double left, double right,
                                                 double epsilon) {
    if (left == right || (left > right ? left - right : right - left) <= epsilon) return 0;
    relink_test_fail_values(result, check, relink_test_floating, &left, &right, sizeof left);
    relink_test_show("epsilon", relink_test_floating, &epsilon, sizeof epsilon);
    return 1;
}

#ifdef __cplusplus
/* A check is one constructor call. That is little to compile, the braces fix the order of the
 * operands, and temporaries live until the check is done. */
namespace {
namespace relink_test_check {

template <class T> struct is_object { static const bool value = __is_class(T) || __is_union(T); };
template <class T> struct is_object<T &> : is_object<T> {};
template <bool> struct only_if {};
template <> struct only_if<true> { typedef int type; };
template <class T> T &lvalue();

template <class T, bool = __is_enum(T)> struct kind {
    static const int value = is_object<T>::value ? relink_test_object : relink_test_bits;
};
template <class T> struct kind<T, true> : kind<__underlying_type(T)> {};
#define RELINK_TEST_KIND_(type, name)                                                              \
    template <> struct kind<type> { static const int value = name; };
#define RELINK_TEST_KINDS_(type)                                                                   \
    RELINK_TEST_KIND_(signed type, relink_test_signed) RELINK_TEST_KIND_(unsigned type, relink_test_unsigned)
RELINK_TEST_KINDS_(char)
RELINK_TEST_KINDS_(short)
RELINK_TEST_KINDS_(int)
RELINK_TEST_KINDS_(long)
RELINK_TEST_KINDS_(long long)
RELINK_TEST_KIND_(bool, relink_test_unsigned)
RELINK_TEST_KIND_(char, '\xff' < 0 ? relink_test_signed : relink_test_unsigned)
RELINK_TEST_KIND_(float, relink_test_floating)
RELINK_TEST_KIND_(double, relink_test_floating)
RELINK_TEST_KIND_(long double, relink_test_floating)

/* The last argument is 0: overloads that take it as an int are preferred. */
RELINK_TEST_FUNCTION_ void show_text(const char *label, const char *text, size_t size) {
    relink_test_show(label, relink_test_text, size ? text : "", size);
}
template <class T> auto show(const char *label, const T &text, int) -> decltype(show_text(label, text.data(), text.size())) {
    show_text(label, text.data(), text.size());
}
template <size_t size> void show(const char *label, const char (&text)[size], int) {
    show_text(label, text, text[size - 1] ? size : size - 1);
}
template <class T> void show(const char *label, const T &value, long) {
    relink_test_show(label, kind<T>::value, (const void *)&reinterpret_cast<const volatile char &>(value), sizeof value);
}
template <class L, class R> bool fail(int *result, const char *check, const L &left, const R &right) {
    relink_test_fail(result, check);
    show(" left", left, 0);
    show("right", right, 0);
    return true;
}

/* Scalars go by value, so that bit-fields and static members with no definition work. Objects go by
 * reference, so that they need not be copyable. NULL and 0 would be deduced as integers, which no
 * pointer compares with: then the last two overloads are all that is left. */
#define RELINK_TEST_COMPARISON_(name, op)                                                          \
    struct name {                                                                                  \
        bool failed;                                                                               \
        template <class L, class R, typename only_if<!is_object<L>::value && !is_object<R>::value>::type = 0, \
                  class = decltype(lvalue<L>() op lvalue<R>())>                                    \
        name(int *result, const char *check, L left, R right)                                      \
            : failed(!(left op right) && fail(result, check, left, right)) {}                      \
        template <class L, class R, typename only_if<is_object<L>::value || is_object<R>::value>::type = 0, \
                  class = decltype(lvalue<L>() op lvalue<R>())>                                    \
        name(int *result, const char *check, L &&left, R &&right)                                  \
            : failed(!(left op right) && fail(result, check, left, right)) {}                      \
        template <class L>                                                                         \
        name(int *result, const char *check, const L &left, decltype(nullptr))                     \
            : failed(!(left op nullptr) && fail(result, check, left, (void *)0)) {}                \
        template <class R>                                                                         \
        name(int *result, const char *check, decltype(nullptr), const R &right)                    \
            : failed(!(nullptr op right) && fail(result, check, (void *)0, right)) {}              \
    };
RELINK_TEST_COMPARISON_(eq, ==)
RELINK_TEST_COMPARISON_(ne, !=)
RELINK_TEST_COMPARISON_(lt, <)
RELINK_TEST_COMPARISON_(le, <=)
RELINK_TEST_COMPARISON_(gt, >)
RELINK_TEST_COMPARISON_(ge, >=)

struct strings {
    bool failed;
    template <class Size>
    strings(int *result, const char *check, int want_equal, const char *left, const char *right, Size limit)
        : failed(relink_test_strings_fail(result, check, want_equal, left, right, (size_t)limit)) {}
};

struct closeness {
    bool failed;
    template <class L, class R, class E>
    closeness(int *result, const char *check, L left, R right, E epsilon)
        : failed(relink_test_near_fails(result, check, (double)left, (double)right, (double)epsilon)) {}
};

}
}

#define RELINK_TEST_CHECK_(otherwise, type, ...)                                                   \
    do {                                                                                           \
        if (::relink_test_check::type{utest_result, __VA_ARGS__}.failed) { otherwise; }            \
    } while (0)
#define RELINK_TEST_COMPARE_(name, op, x, y, check, otherwise)                                     \
    RELINK_TEST_CHECK_(otherwise, name, RELINK_TEST_AT_(check), x, y)
#define RELINK_TEST_STRINGS_(equal, x, y, limit, check, otherwise)                                 \
    RELINK_TEST_CHECK_(otherwise, strings, RELINK_TEST_AT_(check), equal, x, y, limit)
#define RELINK_TEST_NEAR_(x, y, epsilon, check, otherwise)                                         \
    RELINK_TEST_CHECK_(otherwise, closeness, RELINK_TEST_AT_(check), x, y, epsilon)

#else

/* Pointers and the widest integers are shown in hexadecimal. */
#define RELINK_TEST_KIND_(value)                                                                   \
    _Generic(value, int: relink_test_signed, long: relink_test_signed, long long: relink_test_signed, \
             unsigned: relink_test_unsigned, unsigned long: relink_test_unsigned,                  \
             unsigned long long: relink_test_unsigned, float: relink_test_floating,                \
             double: relink_test_floating, long double: relink_test_floating, default: relink_test_bits)

/* `?:` converts its operands as a comparison does, null pointer constants and bit-fields included. */
#define RELINK_TEST_COMPARE_(name, op, x, y, check, otherwise)                                     \
    do {                                                                                           \
        __typeof__(1 ? x : y) utest_left_ = x, utest_right_ = y;                                   \
        if (!(utest_left_ op utest_right_)) {                                                      \
            relink_test_fail_values(utest_result, RELINK_TEST_AT_(check), RELINK_TEST_KIND_(utest_left_), \
                                    &utest_left_, &utest_right_, sizeof utest_left_);              \
            otherwise;                                                                             \
        }                                                                                          \
    } while (0)
#define RELINK_TEST_STRINGS_(equal, x, y, limit, check, otherwise)                                 \
    do {                                                                                           \
        const char *utest_left_ = x, *utest_right_ = y;                                            \
        if (relink_test_strings_fail(utest_result, RELINK_TEST_AT_(check), equal, utest_left_, utest_right_, \
                                     (size_t)limit)) { otherwise; }                                \
    } while (0)
#define RELINK_TEST_NEAR_(x, y, epsilon, check, otherwise)                                         \
    do {                                                                                           \
        double utest_left_ = (double)x, utest_right_ = (double)y;                                  \
        if (relink_test_near_fails(utest_result, RELINK_TEST_AT_(check), utest_left_, utest_right_, \
                                   (double)epsilon)) { otherwise; }                                \
    } while (0)

#endif

#define RELINK_TEST_NEVER_(condition, value, check, otherwise)                                     \
    do {                                                                                           \
        if (condition) {                                                                           \
            relink_test_fail(utest_result, RELINK_TEST_AT_(check) "\n  value: " value);            \
            otherwise;                                                                             \
        }                                                                                          \
    } while (0)

#ifdef RELINK_TEST_EXCEPTIONS_
#define RELINK_TEST_THROWS_(statement, type, is_wrong, check, otherwise)                           \
    do {                                                                                           \
        try {                                                                                      \
            statement;                                                                             \
            relink_test_fail(utest_result, RELINK_TEST_AT_(check) "\n  threw nothing");            \
        } catch (RELINK_TEST_UNUSED_ type const &utest_exception_) {                               \
            if (!(is_wrong)) break;                                                                \
        } catch (...) {                                                                            \
            relink_test_fail_exception(utest_result, RELINK_TEST_AT_(check));                      \
        }                                                                                          \
        otherwise;                                                                                 \
    } while (0)
#define RELINK_TEST_THROWS_TEXT_(statement, type, text, check, otherwise)                          \
    RELINK_TEST_THROWS_(statement, type,                                                           \
                        relink_test_strings_fail(utest_result, RELINK_TEST_AT_(check), 1,          \
                                                 utest_exception_.what(), text, SIZE_MAX),         \
                        check, otherwise)
#endif

/* Each macro quotes its own operands: one level down, EINVAL would already read as 22. */
#define ASSERT_TRUE(x) RELINK_TEST_NEVER_(!(x), "false", "ASSERT_TRUE(" #x ")", return)
#define ASSERT_FALSE(x) RELINK_TEST_NEVER_(!!(x), "true", "ASSERT_FALSE(" #x ")", return)
#define ASSERT_EQ(x, y) RELINK_TEST_COMPARE_(eq, ==, (x), (y), "ASSERT_EQ(" #x ", " #y ")", return)
#define ASSERT_NE(x, y) RELINK_TEST_COMPARE_(ne, !=, (x), (y), "ASSERT_NE(" #x ", " #y ")", return)
#define ASSERT_LT(x, y) RELINK_TEST_COMPARE_(lt, <, (x), (y), "ASSERT_LT(" #x ", " #y ")", return)
#define ASSERT_LE(x, y) RELINK_TEST_COMPARE_(le, <=, (x), (y), "ASSERT_LE(" #x ", " #y ")", return)
#define ASSERT_GT(x, y) RELINK_TEST_COMPARE_(gt, >, (x), (y), "ASSERT_GT(" #x ", " #y ")", return)
#define ASSERT_GE(x, y) RELINK_TEST_COMPARE_(ge, >=, (x), (y), "ASSERT_GE(" #x ", " #y ")", return)
#define ASSERT_STREQ(x, y) RELINK_TEST_STRINGS_(1, (x), (y), SIZE_MAX, "ASSERT_STREQ(" #x ", " #y ")", return)
#define ASSERT_STRNE(x, y) RELINK_TEST_STRINGS_(0, (x), (y), SIZE_MAX, "ASSERT_STRNE(" #x ", " #y ")", return)
#define ASSERT_STRNEQ(x, y, n) RELINK_TEST_STRINGS_(1, (x), (y), (n), "ASSERT_STRNEQ(" #x ", " #y ", " #n ")", return)
#define ASSERT_STRNNE(x, y, n) RELINK_TEST_STRINGS_(0, (x), (y), (n), "ASSERT_STRNNE(" #x ", " #y ", " #n ")", return)
#define ASSERT_NEAR(x, y, e) RELINK_TEST_NEAR_((x), (y), (e), "ASSERT_NEAR(" #x ", " #y ", " #e ")", return)
#define ASSERT_EXCEPTION(x, type) RELINK_TEST_THROWS_(x, type, false, "ASSERT_EXCEPTION(" #x ", " #type ")", return)
#define ASSERT_EXCEPTION_WITH_MESSAGE(x, type, text) \
    RELINK_TEST_THROWS_TEXT_(x, type, (text), "ASSERT_EXCEPTION_WITH_MESSAGE(" #x ", " #type ", " #text ")", return)

#define EXPECT_TRUE(x) RELINK_TEST_NEVER_(!(x), "false", "EXPECT_TRUE(" #x ")", break)
#define EXPECT_FALSE(x) RELINK_TEST_NEVER_(!!(x), "true", "EXPECT_FALSE(" #x ")", break)
#define EXPECT_EQ(x, y) RELINK_TEST_COMPARE_(eq, ==, (x), (y), "EXPECT_EQ(" #x ", " #y ")", break)
#define EXPECT_NE(x, y) RELINK_TEST_COMPARE_(ne, !=, (x), (y), "EXPECT_NE(" #x ", " #y ")", break)
#define EXPECT_LT(x, y) RELINK_TEST_COMPARE_(lt, <, (x), (y), "EXPECT_LT(" #x ", " #y ")", break)
#define EXPECT_LE(x, y) RELINK_TEST_COMPARE_(le, <=, (x), (y), "EXPECT_LE(" #x ", " #y ")", break)
#define EXPECT_GT(x, y) RELINK_TEST_COMPARE_(gt, >, (x), (y), "EXPECT_GT(" #x ", " #y ")", break)
#define EXPECT_GE(x, y) RELINK_TEST_COMPARE_(ge, >=, (x), (y), "EXPECT_GE(" #x ", " #y ")", break)
#define EXPECT_STREQ(x, y) RELINK_TEST_STRINGS_(1, (x), (y), SIZE_MAX, "EXPECT_STREQ(" #x ", " #y ")", break)
#define EXPECT_STRNE(x, y) RELINK_TEST_STRINGS_(0, (x), (y), SIZE_MAX, "EXPECT_STRNE(" #x ", " #y ")", break)
#define EXPECT_STRNEQ(x, y, n) RELINK_TEST_STRINGS_(1, (x), (y), (n), "EXPECT_STRNEQ(" #x ", " #y ", " #n ")", break)
#define EXPECT_STRNNE(x, y, n) RELINK_TEST_STRINGS_(0, (x), (y), (n), "EXPECT_STRNNE(" #x ", " #y ", " #n ")", break)
#define EXPECT_NEAR(x, y, e) RELINK_TEST_NEAR_((x), (y), (e), "EXPECT_NEAR(" #x ", " #y ", " #e ")", break)
#define EXPECT_EXCEPTION(x, type) RELINK_TEST_THROWS_(x, type, false, "EXPECT_EXCEPTION(" #x ", " #type ")", break)
#define EXPECT_EXCEPTION_WITH_MESSAGE(x, type, text) \
    RELINK_TEST_THROWS_TEXT_(x, type, (text), "EXPECT_EXCEPTION_WITH_MESSAGE(" #x ", " #type ", " #text ")", break)

#define ASSERT_TRUE_MSG(x, m) RELINK_TEST_NEVER_(!(x), "false", "ASSERT_TRUE(" #x ")", relink_test_note(m); return)
#define ASSERT_FALSE_MSG(x, m) RELINK_TEST_NEVER_(!!(x), "true", "ASSERT_FALSE(" #x ")", relink_test_note(m); return)
#define ASSERT_EQ_MSG(x, y, m) \
    RELINK_TEST_COMPARE_(eq, ==, (x), (y), "ASSERT_EQ(" #x ", " #y ")", relink_test_note(m); return)
#define ASSERT_NE_MSG(x, y, m) \
    RELINK_TEST_COMPARE_(ne, !=, (x), (y), "ASSERT_NE(" #x ", " #y ")", relink_test_note(m); return)
#define ASSERT_LT_MSG(x, y, m) \
    RELINK_TEST_COMPARE_(lt, <, (x), (y), "ASSERT_LT(" #x ", " #y ")", relink_test_note(m); return)
#define ASSERT_LE_MSG(x, y, m) \
    RELINK_TEST_COMPARE_(le, <=, (x), (y), "ASSERT_LE(" #x ", " #y ")", relink_test_note(m); return)
#define ASSERT_GT_MSG(x, y, m) \
    RELINK_TEST_COMPARE_(gt, >, (x), (y), "ASSERT_GT(" #x ", " #y ")", relink_test_note(m); return)
#define ASSERT_GE_MSG(x, y, m) \
    RELINK_TEST_COMPARE_(ge, >=, (x), (y), "ASSERT_GE(" #x ", " #y ")", relink_test_note(m); return)
#define ASSERT_STREQ_MSG(x, y, m) \
    RELINK_TEST_STRINGS_(1, (x), (y), SIZE_MAX, "ASSERT_STREQ(" #x ", " #y ")", relink_test_note(m); return)
#define ASSERT_STRNE_MSG(x, y, m) \
    RELINK_TEST_STRINGS_(0, (x), (y), SIZE_MAX, "ASSERT_STRNE(" #x ", " #y ")", relink_test_note(m); return)
#define ASSERT_STRNEQ_MSG(x, y, n, m) \
    RELINK_TEST_STRINGS_(1, (x), (y), (n), "ASSERT_STRNEQ(" #x ", " #y ", " #n ")", relink_test_note(m); return)
#define ASSERT_STRNNE_MSG(x, y, n, m) \
    RELINK_TEST_STRINGS_(0, (x), (y), (n), "ASSERT_STRNNE(" #x ", " #y ", " #n ")", relink_test_note(m); return)
#define ASSERT_NEAR_MSG(x, y, e, m) \
    RELINK_TEST_NEAR_((x), (y), (e), "ASSERT_NEAR(" #x ", " #y ", " #e ")", relink_test_note(m); return)
#define ASSERT_EXCEPTION_MSG(x, type, m) \
    RELINK_TEST_THROWS_(x, type, false, "ASSERT_EXCEPTION(" #x ", " #type ")", relink_test_note(m); return)
#define ASSERT_EXCEPTION_WITH_MESSAGE_MSG(x, type, text, m) \
    RELINK_TEST_THROWS_TEXT_(x, type, (text), "ASSERT_EXCEPTION_WITH_MESSAGE(" #x ", " #type ", " #text ")", \
        relink_test_note(m); return)

#define EXPECT_TRUE_MSG(x, m) RELINK_TEST_NEVER_(!(x), "false", "EXPECT_TRUE(" #x ")", relink_test_note(m))
#define EXPECT_FALSE_MSG(x, m) RELINK_TEST_NEVER_(!!(x), "true", "EXPECT_FALSE(" #x ")", relink_test_note(m))
#define EXPECT_EQ_MSG(x, y, m) \
    RELINK_TEST_COMPARE_(eq, ==, (x), (y), "EXPECT_EQ(" #x ", " #y ")", relink_test_note(m))
#define EXPECT_NE_MSG(x, y, m) \
    RELINK_TEST_COMPARE_(ne, !=, (x), (y), "EXPECT_NE(" #x ", " #y ")", relink_test_note(m))
#define EXPECT_LT_MSG(x, y, m) RELINK_TEST_COMPARE_(lt, <, (x), (y), "EXPECT_LT(" #x ", " #y ")", relink_test_note(m))
#define EXPECT_LE_MSG(x, y, m) \
    RELINK_TEST_COMPARE_(le, <=, (x), (y), "EXPECT_LE(" #x ", " #y ")", relink_test_note(m))
#define EXPECT_GT_MSG(x, y, m) RELINK_TEST_COMPARE_(gt, >, (x), (y), "EXPECT_GT(" #x ", " #y ")", relink_test_note(m))
#define EXPECT_GE_MSG(x, y, m) \
    RELINK_TEST_COMPARE_(ge, >=, (x), (y), "EXPECT_GE(" #x ", " #y ")", relink_test_note(m))
#define EXPECT_STREQ_MSG(x, y, m) \
    RELINK_TEST_STRINGS_(1, (x), (y), SIZE_MAX, "EXPECT_STREQ(" #x ", " #y ")", relink_test_note(m))
#define EXPECT_STRNE_MSG(x, y, m) \
    RELINK_TEST_STRINGS_(0, (x), (y), SIZE_MAX, "EXPECT_STRNE(" #x ", " #y ")", relink_test_note(m))
#define EXPECT_STRNEQ_MSG(x, y, n, m) \
    RELINK_TEST_STRINGS_(1, (x), (y), (n), "EXPECT_STRNEQ(" #x ", " #y ", " #n ")", relink_test_note(m))
#define EXPECT_STRNNE_MSG(x, y, n, m) \
    RELINK_TEST_STRINGS_(0, (x), (y), (n), "EXPECT_STRNNE(" #x ", " #y ", " #n ")", relink_test_note(m))
#define EXPECT_NEAR_MSG(x, y, e, m) \
    RELINK_TEST_NEAR_((x), (y), (e), "EXPECT_NEAR(" #x ", " #y ", " #e ")", relink_test_note(m))
#define EXPECT_EXCEPTION_MSG(x, type, m) \
    RELINK_TEST_THROWS_(x, type, false, "EXPECT_EXCEPTION(" #x ", " #type ")", relink_test_note(m))
#define EXPECT_EXCEPTION_WITH_MESSAGE_MSG(x, type, text, m) \
    RELINK_TEST_THROWS_TEXT_(x, type, (text), "EXPECT_EXCEPTION_WITH_MESSAGE(" #x ", " #type ", " #text ")", \
        relink_test_note(m))

/* Part of relink/test.h: the ASSERT_ and EXPECT_ macros.
 *
 * A failed ASSERT_ returns from the function, and a failed EXPECT_ goes on. Both work wherever an
 * `int *utest_result` is in scope. Operands are evaluated once, from left to right. The message of
 * a _MSG form is evaluated only on failure. */

#define RELINK_TEST_QUOTE_(line) RELINK_TEST_QUOTE_NOW_(line)
#define RELINK_TEST_QUOTE_NOW_(line) #line
#define RELINK_TEST_AT_(check) __FILE__ ":" RELINK_TEST_QUOTE_(__LINE__) ": failed: " check

#define RELINK_TEST_NEVER_(condition, value, check, otherwise)                                     \
    RELINK_TEST_QUIET_ do {                                                                        \
        if (condition) {                                                                           \
            relink_test_fail(utest_result, RELINK_TEST_AT_(check) "\n  value: " value);            \
            otherwise;                                                                             \
        }                                                                                          \
    } while (0) RELINK_TEST_LOUD_

#ifdef RELINK_TEST_EXCEPTIONS_
#define RELINK_TEST_THROWS_(statement, type, is_wrong, check, otherwise)                           \
    RELINK_TEST_QUIET_ do {                                                                        \
        try {                                                                                      \
            statement;                                                                             \
            relink_test_fail(utest_result, RELINK_TEST_AT_(check) "\n  threw nothing");            \
        } catch (RELINK_TEST_UNUSED_ type const &utest_exception_) {                               \
            if (!(is_wrong)) break;                                                                \
        } catch (...) {                                                                            \
            relink_test_fail_exception(utest_result, RELINK_TEST_AT_(check));                      \
        }                                                                                          \
        otherwise;                                                                                 \
    } while (0) RELINK_TEST_LOUD_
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
#define ASSERT_MEMEQ(x, y, n) RELINK_TEST_MEMORY_((x), (y), (n), "ASSERT_MEMEQ(" #x ", " #y ", " #n ")", return)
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
#define EXPECT_MEMEQ(x, y, n) RELINK_TEST_MEMORY_((x), (y), (n), "EXPECT_MEMEQ(" #x ", " #y ", " #n ")", break)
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
#define ASSERT_MEMEQ_MSG(x, y, n, m) \
    RELINK_TEST_MEMORY_((x), (y), (n), "ASSERT_MEMEQ(" #x ", " #y ", " #n ")", relink_test_note(m); return)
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
#define EXPECT_MEMEQ_MSG(x, y, n, m) \
    RELINK_TEST_MEMORY_((x), (y), (n), "EXPECT_MEMEQ(" #x ", " #y ", " #n ")", relink_test_note(m))
#define EXPECT_NEAR_MSG(x, y, e, m) \
    RELINK_TEST_NEAR_((x), (y), (e), "EXPECT_NEAR(" #x ", " #y ", " #e ")", relink_test_note(m))
#define EXPECT_EXCEPTION_MSG(x, type, m) \
    RELINK_TEST_THROWS_(x, type, false, "EXPECT_EXCEPTION(" #x ", " #type ")", relink_test_note(m))
#define EXPECT_EXCEPTION_WITH_MESSAGE_MSG(x, type, text, m) \
    RELINK_TEST_THROWS_TEXT_(x, type, (text), "EXPECT_EXCEPTION_WITH_MESSAGE(" #x ", " #type ", " #text ")", \
        relink_test_note(m))

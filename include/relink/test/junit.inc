/* Part of relink/test.h: the JUnit report of `utest_main`. */

/* Creates a file and its folders. A path that ends in a slash gets PROGRAM.xml, as in GoogleTest. */
RELINK_TEST_FUNCTION_ FILE *relink_test_create(const char *path, const char *program) {
    size_t length = strlen(path), room = length + strlen(program) + sizeof ".xml";
    int is_folder = length && (path[length - 1] == '/' || path[length - 1] == '\\');
    char *name = (char *)relink_test_allocate(room, 1);
    snprintf(name, room, is_folder ? "%s%s.xml" : "%s%.0s", path, program);
    char *at;
    for (at = name; *at; at++) {
        char separator = *at;
        *at = 0;
#ifdef RELINK_TEST_POSIX_
        if (separator == '/') mkdir(name, 0777);
#elif defined(_WIN32)
        if (separator == '/' || separator == '\\') _mkdir(name);
#endif
        *at = separator;
    }
    FILE *file = fopen(name, "wb");
    if (!file) fprintf(stderr, "error: cannot create %s: %s\n", name, strerror(errno));
    free(name);
    if (!file) exit(2);
    return file;
}

/* The length of the UTF-8 character at `text`, or 0 if it is malformed or XML 1.0 forbids it. */
RELINK_TEST_FUNCTION_ size_t relink_test_xml_character(const unsigned char *text) {
    static const unsigned long least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*text < 0x80) return *text >= ' ' || *text == '\t' || *text == '\n';
    if (*text < 0xc0 || *text >= 0xf8) return 0;
    size_t i, length = *text < 0xe0 ? 2 : *text < 0xf0 ? 3 : 4;
    unsigned long code = *text & (0x7fu >> length);
    for (i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (text[i] & 0x3fu);
    }
    int is_forbidden = (code >= 0xd800 && code < 0xe000) || code == 0xfffe || code == 0xffff || code > 0x10ffff;
    return code < least[length] || is_forbidden ? 0 : length;
}

/* Writes `markup`, and then `text` up to any byte of `stops`. What XML cannot hold is spelled out. */
RELINK_TEST_FUNCTION_ void relink_test_xml(FILE *file, const char *markup, const char *text, const char *stops) {
    const unsigned char *at = (const unsigned char *)text, *end = at + strcspn(text, stops);
    fputs(markup, file);
    size_t length;
    for (; at < end; at += length ? length : 1) {
        length = relink_test_xml_character(at);
        if (strchr("<>&\"\r", *at)) fprintf(file, "&#%d;", *at);
        else if (length) fwrite(at, 1, length, file);
        else fprintf(file, "\\x%02x", *at);
    }
}

/* Not %f, which prints a comma in some locales. */
RELINK_TEST_FUNCTION_ void relink_test_xml_time(FILE *file, uint64_t nanoseconds) {
    fprintf(file, "\" time=\"%lu.%03lu\"", (unsigned long)(nanoseconds / 1000000000), (unsigned long)(nanoseconds / 1000000 % 1000));
}

/* Closes the file, and returns whether all went well. `totals` counts the cases by result. */
RELINK_TEST_FUNCTION_ int relink_test_write_junit(FILE *file, const char *program, const struct relink_test_case *cases,
                                                  size_t count, const unsigned long *totals) {
    const struct relink_test_case *one;
    unsigned long tests = totals[0] + totals[1] + totals[2];
    uint64_t nanoseconds = 0;
    for (one = cases; one < cases + count; one++) nanoseconds += one->nanoseconds;
    fprintf(file, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites tests=\"%lu\" failures=\"%lu\" errors=\"0\">\n",
            tests, totals[UTEST_TEST_FAILURE]);
    relink_test_xml(file, "  <testsuite name=\"", program, "");
    relink_test_xml_time(file, nanoseconds);
    fprintf(file, " tests=\"%lu\" failures=\"%lu\" errors=\"0\" skipped=\"%lu\">\n", tests, totals[UTEST_TEST_FAILURE],
            totals[UTEST_TEST_SKIPPED]);
    for (one = cases; one < cases + count; one++) {
        const char *name = relink_test_name(one), *log = one->log ? one->log : "";
        int has_failed = one->result == UTEST_TEST_FAILURE;
        if (!one->has_run) continue;
        relink_test_xml(file, "    <testcase classname=\"", name, ".");
        relink_test_xml(file, "\" name=\"", name + strcspn(name, ".") + 1, "");
        relink_test_xml(file, "\" file=\"", one->test->file, "");
        fprintf(file, "\" line=\"%ld", (long)one->test->line);
        relink_test_xml_time(file, one->nanoseconds);
        if (one->result == UTEST_TEST_PASSED) {
            fputs("/>\n", file);
            continue;
        }
        relink_test_xml(file, has_failed ? "><failure type=\"assertion\" message=\"" : "><skipped message=\"", log, "\n");
        relink_test_xml(file, "\">", log, "");
        fputs(has_failed ? "</failure></testcase>\n" : "</skipped></testcase>\n", file);
    }
    fputs("  </testsuite>\n</testsuites>\n", file);
    int has_error = ferror(file);
    return !fclose(file) && !has_error;
}

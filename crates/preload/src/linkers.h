/* Tells from a command whether it runs an ELF linker. */

/* Whether `name` is `stem`, perhaps with a version such as "-22". */
static bool is_version_of(const char *name, const char *stem) {
    const char *rest = after(name, stem);
    return rest && (!*rest || (rest[0] == '-' && rest[1] >= '0' && rest[1] <= '9'));
}

/* Not every "ld.*": ld.so is the loader, and ld.test is a Go package's tests. */
static bool is_ld(const char *name) {
    static const char names[][10] = {"ld", "ld.bfd", "ld.gold", "ld.lld", "ld.mold", "ld.wild", "ld.relink"};
    for (size_t index = 0; index < sizeof names / sizeof *names; index++)
        if (is_version_of(name, names[index])) return true;
    return false;
}

/* Also with a target in front. That has two parts or more, which json-ld lacks. */
static bool has_linker_name(const char *name) {
    size_t parts = 0;
    for (const char *rest = name; *rest; rest++)
        if (*rest == '-' && ++parts >= 2 && is_ld(rest + 1)) return true;
    return is_ld(name) || is(name, "real-ld");
}

/* Whether the command line of a compiler driver, or of gcc's collect2, chooses the linker called `name`. */
static bool is_chosen_by(char *const *driver_words, const char *name) {
    const char *path = find(driver_words, "--ld-path="), *flavour = find(driver_words, "-fuse-ld=");
    if (path && is(name, file_name(path))) return true;
    if (flavour && *flavour == '/') return is(name, file_name(flavour));
    return flavour && after(name, "ld.") && is(after(name, "ld."), flavour);
}

static bool is_linker(const char *path, char *const *words, char *const *driver_words) {
    const char *name = file_name(path);
    size_t count = count_of(words);
    if (has_linker_name(name) || is_chosen_by(driver_words, name)) return true;
    /* Under its own name, lld also links Mach-O, COFF and WebAssembly. */
    if (is(name, "rust-lld") || is_version_of(name, "lld"))
        return count > 2 && is(words[1], "-flavor") && (is(words[2], "gnu") || is(words[2], "ld"));
    /* These are plain words too. `mold -run` runs a whole build, and starts mold under the name of each linker. */
    if (count < 2 || !(is(name, "mold") || is(name, "wild") || is(name, "gold"))) return false;
    return has_linker_name(file_name(words[0])) || (find(words, "-o") && !is(words[1], "-run") && !is(words[1], "--run"));
}

/* Preloaded into every process of a `relink build`. When one of them starts a linker, Relink starts instead.
   When it starts anything else, this library goes along, even into an environment that was cleared.

   The hooks may run between vfork and exec, so they allocate nothing and take no lock.
   lib.rs describes the variables. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "text.h"

#include "linkers.h"

#define BINARY "RELINK_BUILD="
#define LIBRARY "RELINK_BUILD_PRELOAD="
#define LOG "RELINK_BUILD_LOG="
#define NAMED_LINKER "RELINK_NAMED_LINKER="
#define PRELOAD "LD_PRELOAD="
#define EXPORT __attribute__((visibility("default")))

/* A program without a C library must still load. It never calls the hooks. */
#pragma weak __errno_location
#pragma weak dlsym
#pragma weak environ
#pragma weak getauxval
#pragma weak syscall
extern const char *gnu_get_libc_version(void) __attribute__((weak));
extern const Elf64_Ehdr __ehdr_start __attribute__((visibility("hidden")));

static __typeof__(execve) *next_execve;
static __typeof__(execvpe) *next_execvpe;
static __typeof__(posix_spawn) *next_posix_spawn, *next_posix_spawnp;

static char *const *own_words;
/* The RELINK_ variables that this process started with. They are copies, since a program may overwrite its own. */
static char *settings[32];
static char settings_text[4 * PATH_MAX];

static void remember(char *const *environment) {
    next_execve = dlsym(RTLD_NEXT, "execve");
    next_execvpe = dlsym(RTLD_NEXT, "execvpe");
    next_posix_spawn = dlsym(RTLD_NEXT, "posix_spawn");
    next_posix_spawnp = dlsym(RTLD_NEXT, "posix_spawnp");
    char *end = settings_text;
    for (size_t count = 0; environment && *environment; environment++) {
        if (!after(*environment, "RELINK_") || after(*environment, NAMED_LINKER)) continue;
        size_t room = (size_t)(settings_text + sizeof settings_text - end);
        if (count + 1 == sizeof settings / sizeof *settings || length_of(*environment) >= room) continue;
        settings[count++] = end;
        end = append(end, *environment) + 1;
    }
}

/* Files are reached by system calls, past sanitizers and other preloaded libraries, whose hooks may allocate. */
static bool may(int mode, const char *path) { return path && syscall(SYS_faccessat, AT_FDCWD, path, mode) == 0; }

/* The file that execvp would run. It may be put in `buffer`. */
static const char *search(const char *name, char buffer[PATH_MAX]) {
    if (file_name(name) != name) return name;
    const char *folders = find(environ, "PATH=");
    for (folders = folders ? folders : "/bin:/usr/bin";; folders++) {
        size_t length = span_to(folders, ":");
        if (length + length_of(name) + 3 <= PATH_MAX) {
            append(append(length ? append_span(buffer, folders, length) : append(buffer, "."), "/"), name);
            if (may(X_OK, buffer)) return buffer;
        }
        folders += length;
        if (!*folders) return "";
    }
}

enum kind { NATIVE_ELF, FOREIGN_ELF, OTHER_FILE };

static enum kind kind_of(const char *path) {
    Elf64_Ehdr header;
    long file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (file < 0) return OTHER_FILE;
    long size = syscall(SYS_read, file, &header, sizeof header);
    syscall(SYS_close, file);
    if (size != sizeof header || !after((const char *)header.e_ident, ELFMAG)) return OTHER_FILE;
    bool is_native = header.e_machine == __ehdr_start.e_machine && header.e_ident[EI_CLASS] == ELFCLASS64;
    return is_native ? NATIVE_ELF : FOREIGN_ELF;
}

/* The build's log is gone once the build has ended, and out of reach in a sandbox or for another user. */
static bool is_build_running(char *const *environment) {
    return may(X_OK, find(environment, BINARY)) && may(R_OK, find(environment, LIBRARY)) &&
           may(W_OK, find(environment, LOG));
}

/* ldd, or the loader in its place. */
static bool lists_libraries(const char *name, char *const *words, char *const *environment) {
    bool is_loader = after(name, "ld-") || after(name, "ld.so");
    return is(name, "ldd") || (is_loader && find(words, "--list")) || find(environment, "LD_TRACE_LOADED_OBJECTS=");
}

/* Another CPU's loader would complain of this library, also under QEMU, and ldd would list it as a dependency. */
static bool is_unwelcome(const char *path, enum kind kind, char *const *words, char *const *environment) {
    const char *name = file_name(path);
    return kind == FOREIGN_ELF || after(name, "qemu-") || lists_libraries(name, words, environment);
}

/* Tests run these to see that an environment was cleared, and they start nothing. */
static bool only_prints_environment(const char *path, char *const *words) {
    return is(file_name(path), "printenv") || (is(file_name(path), "env") && count_of(words) == 1);
}

/* An environment with room for all that may be added. */
struct environment {
    char **entries;
    size_t count;
};

static void add(struct environment *environment, char *entry) {
    environment->entries[environment->count++] = entry;
    environment->entries[environment->count] = NULL;
}

static void restore_settings(struct environment *environment) {
    for (char **setting = settings; *setting; setting++) {
        char name[span_to(*setting, "=") + 2];
        append_span(name, *setting, sizeof name - 1);
        if (!find(environment->entries, name)) add(environment, *setting);
    }
}

/* Writes LD_PRELOAD with the libraries of `old` but for this one, and then `library`. False if there are none. */
static bool write_preload(char *variable, const char *old, const char *library) {
    char *start = append(variable, PRELOAD), *end = start;
    while (*old) {
        size_t length = span_to(old, ": ");
        char *entry = append(end, end == start ? "" : ":");
        append_span(entry, old, length);
        if (length && !is(file_name(entry), "relink-before-libasan.so")) end = entry + length;
        old += length + (old[length] != 0);
    }
    *end = 0;
    if (*library) end = append(append(end, end == start ? "" : ":"), library);
    return end != start;
}

/* The further arguments of posix_spawn. */
struct spawn {
    pid_t *child;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

/* Does what every hook does. Without `spawn` it is an exec. */
static int start(const char *file, bool searches, char *const *words, char *const *given, const struct spawn *spawn) {
    if (!next_execve) remember(environ);
    char buffer[PATH_MAX];
    const char *path = !file ? "" : searches ? search(file, buffer) : file;
    enum kind kind = kind_of(path);

    char *entries[count_of(given) + count_of(settings) + 3];
    entries[0] = NULL;
    struct environment environment = {entries, 0};
    for (char *const *entry = given; entry && *entry; entry++)
        if (!after(*entry, PRELOAD) && !after(*entry, NAMED_LINKER)) add(&environment, *entry);
    bool is_welcome = !is_unwelcome(path, kind, words, entries);
    if (is_welcome && !find(entries, BINARY) && !only_prints_environment(path, words) && is_build_running(settings))
        restore_settings(&environment);
    bool goes_along = is_welcome && is_build_running(entries);

    const char *old = find(given, PRELOAD) ? find(given, PRELOAD) : "";
    const char *library = goes_along ? find(entries, LIBRARY) : "";
    char preload[sizeof PRELOAD + length_of(old) + length_of(library) + 2];
    if (write_preload(preload, old, library)) add(&environment, preload);

    /* A script that is named like a linker may add options, so it runs. The linker that it starts is replaced. */
    char named_linker[sizeof NAMED_LINKER + length_of(path)];
    if (goes_along && kind == NATIVE_ELF && is_linker(path, words, own_words)) {
        append(append(named_linker, NAMED_LINKER), path);
        add(&environment, named_linker);
        file = find(entries, BINARY);
    }

    if (!spawn) return (searches ? next_execvpe : next_execve)(file, words, entries);
    __typeof__(posix_spawn) *next = searches ? next_posix_spawnp : next_posix_spawn;
    return next(spawn->child, file, spawn->actions, spawn->attributes, words, entries);
}

/* glibc passes these arguments to constructors. musl does not. */
__attribute__((constructor)) static void initialize(int count, char **words, char **environment) {
    (void)count;
    if (!dlsym) return;
    remember(gnu_get_libc_version ? environment : environ);
    if (!gnu_get_libc_version) return;
    own_words = words;
    /* A static program such as fpc has no hooks, so a linker that it starts gets this far, and gives way now. */
    const char *path = (const char *)getauxval(AT_EXECFN);
    const char *binary = find(environment, BINARY);
    if (!path || !binary || is(path, binary) || !is_linker(path, words, NULL)) return;
    int error = errno;
    enum kind kind = kind_of(path);
    if (kind == NATIVE_ELF && is_build_running(environment) && !is_unwelcome(path, kind, words, environment))
        start(path, false, words, environment, NULL);
    errno = error;
}

/* The C library's functions call each other directly, so each needs its hook. */

EXPORT int execve(const char *path, char *const words[], char *const environment[]) {
    return start(path, false, words, environment, NULL);
}

EXPORT int execvpe(const char *file, char *const words[], char *const environment[]) {
    return start(file, true, words, environment, NULL);
}

EXPORT int execv(const char *path, char *const words[]) { return start(path, false, words, environ, NULL); }

EXPORT int execvp(const char *file, char *const words[]) { return start(file, true, words, environ, NULL); }

EXPORT int posix_spawn(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,
                       const posix_spawnattr_t *attributes, char *const words[], char *const environment[]) {
    return start(path, false, words, environment, &(struct spawn){child, actions, attributes});
}

EXPORT int posix_spawnp(pid_t *child, const char *file, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const words[], char *const environment[]) {
    return start(file, true, words, environment, &(struct spawn){child, actions, attributes});
}

static int start_listed(const char *file, bool searches, bool has_environment, const char *first, va_list rest) {
    va_list counted;
    va_copy(counted, rest);
    size_t count = 0;
    for (const char *word = first; word; word = va_arg(counted, const char *)) count++;
    va_end(counted);
    char *words[count + 1];
    words[0] = (char *)first;
    for (size_t index = 1; index <= count; index++) words[index] = va_arg(rest, char *);
    return start(file, searches, words, has_environment ? va_arg(rest, char *const *) : environ, NULL);
}

#define LISTED_EXEC(name, searches, has_environment)                            \
    EXPORT int name(const char *file, const char *first, ...) {                 \
        va_list rest;                                                           \
        va_start(rest, first);                                                  \
        int result = start_listed(file, searches, has_environment, first, rest); \
        va_end(rest);                                                           \
        return result;                                                          \
    }

LISTED_EXEC(execl, false, false)
LISTED_EXEC(execlp, true, false)
LISTED_EXEC(execle, false, true)

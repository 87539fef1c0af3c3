//! The state folder: where it is, who can read it, how large it grows, and links that cannot use it.

use crate::build::{Build, SETTLE, STATE, under};
use crate::faults::mounting;
use crate::harness::*;
use crate::toolchains::*;
use tempfile::TempDir;

const PEERS: &[&str] = &["bfd", "lld"];

/// Makes a program large enough to be copied in the background.
pub const BALLAST: &str = "__attribute__((retain)) const char ballast[9 << 20] = {1, [(9 << 20) - 1] = 1};";

/// Puts the test's state folder on another file system, for as long as the result lives.
pub fn state_elsewhere(case: &Case) -> TempDir {
    let folder = TempDir::new_in("/dev/shm").unwrap();
    std::os::unix::fs::symlink(folder.path(), case.project.state_dir()).unwrap();
    folder
}

fn large<'a>(case: &'a Case) -> Build<'a> {
    let mut build = Build::new(case, "a.o ballast.o");
    build.write("ballast.c", BALLAST).version(1).run("");
    build
}

/// Gives the state folder a file system of its own.
fn limit_state(build: &mut Build, size: &str) {
    build.unshare(&format!("mkdir $RELINK_STATE_DIR; mount -t tmpfs -o size={size} state $RELINK_STATE_DIR"));
}

/// The next link, after `setting`, must be a plain one that gives `cause`.
#[track_caller]
fn links_plainly(build: &mut Build, setting: &str, cause: &str) {
    build.then(setting).starts_over("state cannot be kept: *", "1");
    check(&build.case.last_link().1, &[cause]);
    build.run(&format!("{} -o plain; cmp plain out/app", build.plain_link()));
}

pub fn add(cases: &mut Cases) {
    add_places(cases);
    add_obstacles(cases);
    add_pruning(cases);
}

fn add_places(cases: &mut Cases) {
    cases.unlike(PEERS).each("it_is_private_and_out_of_the_tree", &[GCC], |case| {
        let mut build = Build::new(case, "a.o");
        build.version(1).then("umask 0").links_first("1").version(2).then("rm out/app; umask 0").updates("2");
        let seen = build.settle().run("find $RELINK_STATE_DIR -perm /077; ls -A out; stat -c %h out/app");
        assert_eq!(seen, "app\n1\n");
    });
    cases.unlike(PEERS).each("it_is_in_the_users_cache_by_default", &[GCC], |case| {
        let mut build = Build::new(case, "a.o");
        build.version(1).then("mkdir home");
        for (setting, folder) in
            [("XDG_CACHE_HOME=$PWD/xdg", "xdg"), ("XDG_CACHE_HOME=relative", "home/.cache")]
        {
            build.then(&format!("export RELINK_STATE_DIR= HOME=$PWD/home {setting}")).links_first("1");
            assert_eq!(build.run(&format!("stat -c %a {folder}/relink")), "700\n");
        }
    });
    cases.unlike(PEERS).each("an_output_has_one_state_however_it_is_named", &[GCC], |case| {
        let mut build = Build::started(case);
        let link = build.link().replace("-o out/app", "-o $PWD/other/../alias/app");
        build.version(2).then(&format!("mkdir other; ln -s out alias; {link}")).links(&[Unchanged], "2");
    });
    cases.unlike(PEERS).each("on_another_file_system", &[GCC], |case| {
        let _state = state_elsewhere(case);
        let mut build = large(case);
        build.links_first("1");
        for (version, script) in (2..).zip(["", "rm out/app", "ln out/app kept", "chmod 700 out/app", ""]) {
            build.settle().then(script).version(version).updates(&version.to_string());
        }
        build.then("rm out/app").links(&[Unchanged], "6");
        assert_eq!(build.run("run ./kept; ls -A out"), "3app\n");
    });
    cases.unlike(PEERS).needs("strace").each("an_untouched_output_is_patched_not_copied", &[GCC], |case| {
        let _state = state_elsewhere(case);
        let mut build = large(case);
        let link = build.link().replace("-Wl,--verify-update", "");
        build.links_first("1").settle().version(2);
        build.then(&under("strace -f -qq -o trace -e trace=pwrite64", &link)).prints("2");
        let written: u64 =
            build.run("awk '{ sum += $NF } END { printf \"%d\", sum }' trace").parse().unwrap();
        assert!((1..4 << 20).contains(&written), "{written} bytes");
    });
    cases.unlike(PEERS).each("the_output_changes_before_it_is_copied", &[GCC], |case| {
        let mut build = large(case);
        // The linker writes its log between publishing and copying, and this log holds it up until it is read.
        build.then(&format!(
            "mkfifo log; {} &
            timeout 60 sh -c 'until test -e out/app; do sleep 0.01; done'
            touch -r out/app date; printf PATCHED | dd of=out/app bs=1 seek=9 conv=notrunc status=none
            touch -r date out/app; cat log >&2; wait $!; rm log",
            build.link()
        ));
        build.version(2).starts_over("the output was changed by another program", "2");
        assert_eq!(case.elf("out/app").occurrences("PATCHED"), 0);
        build.then("$triple-strip out/app").version(3).updates("3");
        build.then("$triple-strip out/app").version(4).updates("4");
    });
    mounting(cases).unlike(PEERS).needs("/etc/machine-id").each("machines_share_a_home", &[GCC], |case| {
        let mut build = Build::started(case);
        let script = format!("echo other > id; mount --bind id /etc/machine-id; {}", build.link());
        let other_machine = under("unshare --mount", &script);
        build.version(2).then(&other_machine).prints("2");
        case.assert_linked(&[FIRST_LINK]);
        build.version(3).updates("3");
    });
    cases.native().unlike(PEERS).each("locks_work_as_on_nfs", &[GCC], |case| {
        // As flock(2) says, NFS locks a range of bytes, and for an exclusive lock needs the file open for writing.
        let flock = "#define _GNU_SOURCE\n#include <fcntl.h>\n#include <sys/file.h>
            int flock(int descriptor, int operation) {
                struct flock whole = {F_UNLCK};
                if (!(operation & LOCK_UN)) whole.l_type = operation & LOCK_SH ? F_RDLCK : F_WRLCK;
                return fcntl(descriptor, operation & LOCK_NB ? F_OFD_SETLK : F_OFD_SETLKW, &whole);
            }";
        const NFS: &str = "export LD_PRELOAD=$PWD/libnfs.so";
        let mut build = Build::new(case, "a.o");
        build.library("nfs", flock, "").version(1).then(NFS).links_first("1");
        build.then(&format!("{NFS}; {} -o out/old", build.link()));
        build
            .then("touch -d '1 year ago' $RELINK_STATE_DIR/links/{old-*/lock,.pruned}")
            .version(2)
            .updates("2");
        let script = format!("{NFS}; relink explain out/app; relink clean; ls $RELINK_STATE_DIR/links");
        build.shows(&script, &["an update", "of 1 output,", "!app-", "!old-"]);
    });
    cases.unlike(PEERS).each("many_builds_link_and_clean_at_once", &[GCC], |case| {
        let mut build = Build::new(case, "a.o");
        build.version(1).then("cp a.o 1.o").run("");
        build.version(2).then("cp a.o 2.o");
        let link = build.inputs("$version.o").link();
        let script = format!(
            "for name in one two three; do
              for version in 1 2 1 2 1 2; do {link} -o out/$name; test $(run out/$name) = $version; done & jobs+=($!)
            done
            for _ in {{1..20}}; do relink clean >&2; done; for job in ${{jobs[@]}}; do wait $job; done; cat log"
        );
        build.shows(&script, &["!cannot be kept", "!damaged"]);
    });
}

fn add_obstacles(cases: &mut Cases) {
    cases.unlike(PEERS).each("it_cannot_be_made", &[GCC], |case| {
        let mut build = Build::new(case, "a.o");
        links_plainly(
            build.version(1),
            "export RELINK_STATE_DIR=$PWD/a.o/state",
            "a.o/state: Not a directory",
        );
        links_plainly(
            &mut build,
            "unset RELINK_STATE_DIR XDG_CACHE_HOME; export HOME=$PWD/gone",
            "gone: No such",
        );
        build.run("test ! -e gone; unset RELINK_STATE_DIR XDG_CACHE_HOME; HOME=$PWD/gone relink clean");
    });
    mounting(cases).unlike(PEERS).each("it_is_another_users", &[GCC], |case| {
        let setting = "mkdir $RELINK_STATE_DIR; chown nobody $RELINK_STATE_DIR";
        links_plainly(Build::new(case, "a.o").version(1), setting, "belongs to another user");
        case.run("rmdir $RELINK_STATE_DIR");
    });
    mounting(cases).unlike(PEERS).each("it_is_read_only_or_full", &[GCC], |case| {
        let mut build = large(case);
        limit_state(&mut build, "64m");
        build.links_first("1").settle();
        links_plainly(&mut build, "mount -o remount,ro $RELINK_STATE_DIR", "Read-only");
        links_plainly(&mut build, "mount -o remount,rw $RELINK_STATE_DIR; relink clean >&2; fallocate -l 60m $RELINK_STATE_DIR/other", "full");
    });
}

fn add_pruning(cases: &mut Cases) {
    cases.unlike(PEERS).each("old_states_and_test_records_are_pruned", &[GCC], |case| {
        let mut build = Build::new(case, "a.o");
        let link = build.link();
        let [old_record, new_record] = ["a", "b"].map(|digit| digit.repeat(32) + ".json");
        build.version(1).run(&format!(
            "for name in ancient recent orphan deleted busy; do {link} -o out/$name; done; {SETTLE}
            rm out/orphan out/deleted; cd $RELINK_STATE_DIR; mkdir tests; touch tests/{new_record}
            touch -d '1 year ago' links/{{ancient,busy}}-*/lock tests/{old_record} tests/users.json
            touch -d '2 days ago' links/{{recent,orphan}}-*/lock"
        ));
        build.then("exec 9< $RELINK_STATE_DIR/links/busy-*/lock; flock 9").links_first("1").settle();
        build.shows(
            "ls $RELINK_STATE_DIR/links",
            &["app", "busy", "deleted", "recent", "!ancient", "!orphan"],
        );
        build.shows("ls $RELINK_STATE_DIR/tests", &[&new_record, "users.json", &format!("!{old_record}")]);
    });
    mounting(cases).unlike(PEERS).each("the_oldest_states_go_when_all_are_too_large", &[GCC], |case| {
        let mut build = large(case);
        // A quarter of this has room for two states, each with an image but no spare.
        limit_state(&mut build, "100m");
        let link = build.link();
        build.then(&format!("for name in one two one three; do {link} -o out/$name; {SETTLE}; done"));
        build.shows(&format!("ls $RELINK_STATE_DIR/links; test ! -e {STATE}"), &["one", "three", "!two"]);
    });
}

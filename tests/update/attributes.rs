//! An output is as a newly made file, whichever file the link reuses for it.

use crate::build::Build;
use crate::cache::BALLAST;
use crate::faults::mounting;
use crate::harness::*;
use crate::toolchains::*;

/// All that a file has besides its bytes, name and times.
const DESCRIBE: &str = r#"describe() {
    stat -c '%a %U %G %h' $1; getfattr -d -m - -e hex $1 | sed 1d; { lsattr $1 2>&- || true; } | cut -d' ' -f1
}"#;

/// After each change, each kind of link must give a file like one that has just been made beside it.
fn is_as_new(case: &Case, changes: &[&str]) {
    let compare = format!(
        r#"{DESCRIBE}; perl -MFcntl -e 'sysopen F, "out/new", O_CREAT | O_WRONLY, 0777'
        diff <(describe out/new) <(describe out/app)"#
    );
    // The program is large enough for a plain link to write over its old output.
    let mut build = Build::new(case, "a.o ballast.o");
    build.write("ballast.c", BALLAST).version(1).run("");
    let plain = format!("{} -o out/app", build.plain_link());
    let incremental = build.link().replace("-Wl,--verify-update", "");
    for change in changes {
        for link in [&incremental, &format!("rm out/app; {incremental}"), &plain] {
            build.then("rm -r out; mkdir out").then(&incremental).settle();
            build.then(change).then(link).then(&compare).prints("1");
        }
    }
}

pub fn add(cases: &mut Cases) {
    const PEERS: &[&str] = &["bfd", "lld"];
    cases.unlike(PEERS).needs("setfacl").needs("getfattr").each("after_a_users_changes", &[GCC], |case| {
        let changes = [
            "chmod 4700 out/app",
            "umask 077",
            "setfacl -m u:nobody:w out/app",
            "setfacl -d -m u:nobody:rwx,o::- out",
            // Not every file system has these.
            "setfattr -n user.signed -v yes out/app || true",
            "chattr +d out/app || true",
            "chattr +A out || true",
        ];
        is_as_new(case, &changes);
    });
    mounting(cases).unlike(PEERS).needs("setcap").needs("getfattr").each(
        "after_roots_changes",
        &[GCC],
        |case| {
            let changes = [
                "chown nobody out/app",
                "chgrp nogroup out/app",
                "chgrp nogroup out; chmod g+s out",
                "setcap cap_net_raw+p out/app",
            ];
            is_as_new(case, &changes);
        },
    );
    cases.unlike(PEERS).each("a_set_uid_file_does_not_outlive_its_name", &[GCC], |case| {
        let script = "chmod u+s out/app; rm out/app; find . $RELINK_STATE_DIR -perm /6000";
        assert_eq!(Build::started(case).settle().run(script), "");
    });
}

//! The commands and switches around updates.

use crate::build::{Build, STATE};
use crate::harness::*;
use crate::toolchains::*;

pub fn add(cases: &mut Cases) {
    const PEERS: &[&str] = &["bfd", "lld"];
    cases.unlike(PEERS).each("explain", &[GCC], |case| {
        let mut build = Build::started(case);
        build.shows("relink explain out/app", &["full", "first link"]);
        build.version(2).updates("2").shows("relink explain out/app", &["update", "a.o", "!main.o"]);
        build.links(&[Unchanged], "2").shows("relink explain out/app", &["unchanged"]);
        case.fails("relink explain a.o", &["a.o"]);
    });
    cases.unlike(PEERS).each("clean", &[GCC], |case| {
        let mut build = Build::started(case);
        build.then(&format!("relink clean >&2; test ! -e {STATE}")).prints("1").version(2).links_first("2");
        build.then("mkdir other; relink clean other >&2").version(3).updates("3");
        build.then(&format!("relink clean out >&2; test ! -e {STATE}")).prints("3");
    });
    cases.unlike(PEERS).each("state_is_kept_only_on_request", &[GCC], |case| {
        let mut build = Build::new(case, "a.o");
        let link = format!("RELINK_LOG=log {} -o out/app", build.plain_link());
        build.version(1).run(&link);
        case.assert_linked(&[Full("updates were not asked for")]);
        build.run(&format!("RELINK_INCREMENTAL=1 {link} -Wl,--no-incremental; test ! -e $RELINK_STATE_DIR"));
        case.assert_linked(&[Full("updates are turned off")]);
        build.run(&format!("RELINK_INCREMENTAL=1 {link}; test -d {STATE}"));
        case.assert_linked(&[FIRST_LINK]);
        build.version(2).then(&format!("RELINK_INCREMENTAL=1 {link}")).prints("2");
        case.assert_linked(&[Update]);
    });
    cases.unlike(PEERS).each("explain_survives_a_damaged_report", &[GCC], |case| {
        let mut build = Build::started(case);
        for number in ["0", "18446744073709551615"] {
            let damage = format!(r#"sed -Ei 's/"(used|free)":[0-9]+/"\1":{number}/g' {STATE}/report.json"#);
            build.then(&damage).shows("relink explain out/app", &["Reserve left"]);
        }
        build.run(&format!("truncate -s 20 {STATE}/report.json"));
        case.fails("relink explain out/app", &["out/app is damaged"]);
        build.version(2).updates("2").shows("relink explain out/app", &["an update"]);
    });
    cases.unlike(PEERS).each("explain_knows_that_the_output_was_replaced", &[GCC], |case| {
        let mut build = Build::started(case);
        build.shows("ln out/app second; relink explain out/app", &["!replaced"]);
        build
            .then(&format!("{} -o out/app", build.plain_link()))
            .shows("relink explain out/app", &["replaced"]);
    });
    cases.each("the_build_id_follows_the_bytes", &[GCC, GCC_SHARED], |case| {
        let mut build = Build::new(case, "a.o");
        let mut seen = Vec::new();
        // The last edit moves a line, and so changes nothing but debug info.
        for (source, mode, result) in [("1", FIRST_LINK, "1"), ("2", Update, "2"), ("\n2", Update, "2")] {
            build.write("a.c", format!("int value(void) {{ return {source}; }}")).links(&[mode], result);
            let id = case.elf("out/app").build_id().unwrap();
            assert!(!seen.contains(&id), "the build ID stayed after {source:?}");
            seen.push(id);
        }
        build.links(&[Unchanged], "2");
        assert_eq!(case.elf("out/app").build_id(), seen.pop());
    });
}

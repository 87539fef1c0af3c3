//! Things that happen to the output, the state and the inputs between two links.

use crate::build::{Build, STATE};
use crate::harness::*;
use crate::reasons::{DAMAGED, INTERRUPTED};
use crate::toolchains::*;

/// A program that has been updated once, so that its files have been patched.
fn updated<'a>(case: &'a Case) -> Build<'a> {
    let mut build = Build::started(case);
    build.version(2).updates("2").settle().run("");
    build
}

/// The link after `script` must give a whole program, with or without an edit, and so must later ones.
fn survives(case: &Case, script: &str) {
    let mut build = updated(case);
    build.then(script).links(&[Unchanged], "2").defines(&[" value"]);
    build.shows("cat out/app | tr -cd A-Z", &["!PATCHED"]);
    build.settle().then(script).version(3).updates("3").defines(&[" value"]);
    for version in [4, 5] {
        build.version(version).updates(&version.to_string()).defines(&[" value"]);
        assert_eq!(case.elf("out/app").occurrences("PATCHED"), 0);
    }
}

/// Damages each file of the state in turn.
fn survives_damage(case: &Case, damage: fn(&mut Vec<u8>)) {
    let mut build = updated(case);
    let mut version = 2;
    for path in build.run(&format!("ls {STATE}/*")).lines() {
        let mut bytes = case.bytes(path);
        damage(&mut bytes);
        case.write(path, bytes);
        // The spare comes into play only when the output is gone.
        for script in ["", "rm out/app"] {
            version += 1;
            // An empty root is what a link leaves that is killed before it has saved one.
            build.then(script).version(version).links(&[Update, DAMAGED, INTERRUPTED], &version.to_string());
        }
        build.settle().run("");
    }
    build.version(1).updates("1");
}

pub fn add(cases: &mut Cases) {
    cases.each("the_output_is_deleted", &[GCC], |case| {
        let mut build = updated(case);
        build.then("rm out/app").version(3).updates("3").then("rm out/app").links(&[Unchanged], "3");
    });
    cases.each("the_output_is_stripped", &[GCC], |case| survives(case, "$triple-strip out/app"));
    cases.each("the_output_is_stripped_keeping_its_date", &[GCC], |case| {
        survives(case, "objcopy -p --strip-all out/app");
    });
    const PATCH: &str = "printf PATCHED | dd of=out/app bs=1 seek=9 conv=notrunc status=none";
    cases.each("the_output_is_patched", &[GCC], |case| survives(case, PATCH));
    cases.each("the_output_is_patched_keeping_its_date", &[GCC], |case| {
        survives(case, &format!("touch -r out/app date; {PATCH}; touch -r date out/app"));
    });
    cases.each("the_output_is_patched_keeping_its_date_and_deleted", &[GCC], |case| {
        survives(case, &format!("touch -r out/app date; {PATCH}; touch -r date out/app; rm out/app"));
    });
    cases.each("the_output_is_patched_keeping_its_date_under_another_name", &[GCC], |case| {
        let patch = PATCH.replace("out/app", "other");
        survives(
            case,
            &format!("ln out/app other; touch -r other date; {patch}; touch -r date other; rm other"),
        );
    });
    cases.each("the_output_is_overwritten", &[GCC], |case| survives(case, "cp /bin/true out/app"));
    cases.each("the_output_loses_its_mode", &[GCC], |case| survives(case, "chmod 644 out/app"));
    cases.each("another_linker_replaces_the_output", &[GCC], |case| {
        survives(case, "echo 'int main() {}' | $triple-gcc -xc - -o out/app");
    });
    cases.each("a_plain_link_replaces_the_output", &[GCC], |case| {
        survives(case, "echo 'int main() {}' | cc -xc - -o out/app");
    });
    const PEERS: &[&str] = &["bfd", "lld"];
    cases.unlike(PEERS).each("the_state_is_deleted", &[GCC], |case| {
        updated(case).then("rm -r $RELINK_STATE_DIR").version(3).links_first("3").version(4).updates("4");
    });
    cases.unlike(PEERS).each("the_state_is_mutated", &[GCC], |case| {
        let mut build = updated(case);
        let path = build.run(&format!("printf %s {STATE}/state"));
        let mut random = fastrand::Rng::with_seed(1);
        for version in 3..15 {
            build.settle().run("");
            let mut bytes = case.bytes(&path);
            let used: Vec<usize> = (0..bytes.len()).filter(|&position| bytes[position] != 0).collect();
            bytes[used[random.usize(..used.len())]] ^= random.u8(1..);
            case.write(&path, bytes);
            build.version(version).links(&[Update, DAMAGED], &version.to_string());
        }
    });
    cases.unlike(PEERS).each("the_state_is_emptied", &[GCC], |case| survives_damage(case, Vec::clear));
    cases.unlike(PEERS).each("the_state_is_truncated", &[GCC], |case| {
        survives_damage(case, |bytes| bytes.truncate(bytes.len() / 2));
    });
    cases.unlike(PEERS).each("the_state_is_garbled", &[GCC], |case| {
        survives_damage(case, |bytes| bytes.iter_mut().step_by(61).for_each(|byte| *byte ^= 0x55));
    });
    cases.unlike(PEERS).each("the_state_is_garbled_past_its_header", &[GCC], |case| {
        survives_damage(case, |bytes| bytes.iter_mut().skip(8192).step_by(61).for_each(|byte| *byte ^= 1));
    });
    cases.unlike(PEERS).each("an_older_state_is_put_back", &[GCC], |case| {
        let mut build = updated(case);
        for files in
            ["state", "checksums", "root", "{state,checksums}", "{state,checksums,root}", "image", "spare"]
        {
            build.settle().then(&format!("mkdir older; cp -p {STATE}/{files} older")).version(3).updates("3");
            build.settle().then(&format!("cp -p older/* {STATE}; rm -r older"));
            build.version(2).links(&[Update, DAMAGED], "2");
            build.then("rm out/app").version(4).links(&[Update, DAMAGED], "4");
        }
    });
    cases.unlike(PEERS).each("the_state_is_from_another_build_of_relink", &[GCC], |case| {
        let mut build = updated(case);
        let other = "mkdir other; cp -L $RELINK_LD/ld other/ld; echo >> other/ld; RELINK_LD=$PWD/other";
        build.version(3).then(other).starts_over("the state is from another build of Relink", "3");
    });
    cases.each("an_input_keeps_its_size_and_date", &[GCC], |case| {
        let mut build = Build::new(case, "same.o");
        build.write("a.c", "int value(void) { return 1; }").then("cp a.o same.o; touch -d yesterday same.o");
        build.then("sleep 0.02").links_first("1").write("a.c", "int value(void) { return 2; }");
        build.then("test $(stat -c %s a.o) = $(stat -c %s same.o); touch -r same.o a.o; cp -p a.o same.o");
        build.updates("2");
    });
    cases.each("the_folder_is_moved", &[GCC], |case| {
        let mut build = updated(case);
        build.then("mkdir moved; mv out *.[cho] moved").work_in("moved");
        build.version(3).links_first("3").version(4).updates("4");
    });
    cases.each("the_folder_is_copied", &[GCC], |case| {
        let mut build = updated(case);
        // The second copy finds the state of the first, which had its path.
        for (copy, mode) in [("cp -a", FIRST_LINK), ("cp -al", Update)] {
            build
                .then(&format!("rm -rf copy; mkdir copy; cp -a *.[cho] copy; {copy} out copy"))
                .work_in("copy");
            build.version(3).links(&[mode], "3").version(4).updates("4");
            build.version(5).updates("5").settle().work_in(".").prints("2");
            build.version(6).updates("6").version(2).updates("2").settle();
            build.work_in("copy").prints("5").work_in(".");
        }
    });
    cases.each("two_links_race", &[GCC], |case| {
        let mut build = Build::started(case);
        build.then("cp a.o one.o").run("");
        build.version(2).then("cp a.o two.o");
        let (one, two) = (build.inputs("one.o").link(), build.inputs("two.o").link());
        for _ in 0..5 {
            let winner = build.run(&format!("{one} & {two}; wait $!; run out/app"));
            assert!(["1", "2"].contains(&&*winner), "{winner}");
        }
        build.inputs("a.o").version(3).updates("3");
    });
}

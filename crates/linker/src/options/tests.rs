//! Command lines, and what they parse to.

use super::entry::{find, without_dashes};
use super::table::GROUPS;
use super::*;
use relink_diagnostic::Result;
use std::fs;

fn attempt(line: &str) -> Result<Options> {
    parse(line.split_whitespace().map(OsString::from))
}

fn options(line: &str) -> Options {
    attempt(line).unwrap()
}

fn failure(line: &str) -> String {
    attempt(line).unwrap_err().diagnostics()[0].headline.clone()
}

#[test]
fn what_gcc_passes() {
    let options = options(
        "-plugin lto.so -plugin-opt=-fresolution=/tmp/a.res --build-id --eh-frame-hdr -m elf_x86_64 \
         --hash-style=gnu --as-needed -dynamic-linker /lib/ld.so -pie -o app Scrt1.o -L/usr/lib -lgcc",
    );
    assert_eq!(options.plugin_options, ["-fresolution=/tmp/a.res"]);
    assert_eq!(
        (options.output_path(), &options.search_paths[..]),
        (Path::new("app"), &["/usr/lib".into()][..])
    );
    let sources: Vec<_> = options.inputs.iter().map(|input| input.source.clone()).collect();
    assert_eq!(sources, [InputSource::Path("Scrt1.o".into()), InputSource::Library("gcc".into())]);
    let expected = Settings {
        build_id: BuildId::Hash(20),
        eh_frame_hdr: true,
        emulation: Some("elf_x86_64".into()),
        hash_style: HashStyle::Gnu,
        dynamic_linker: DynamicLinker::Path("/lib/ld.so".into()),
        output_kind: OutputKind::Pie,
        ..Settings::default()
    };
    assert_eq!(options.settings, expected);
}

#[test]
fn spellings_agree() {
    for lines in [
        &["-soname x", "--soname=x", "-soname=x", "--soname x", "-hx", "-h x"][..],
        &["-z now", "-znow", "-z lazy -z now"],
        &["-Ttext=1000", "-Ttext 0x1000", "--section-start=.text=0x1000", "-Ttext=5 -Ttext=1000"],
        &["-z max-page-size=4096", "-zmax-page-size=0x1000"],
        &["-rpath /none", "-R /none", "-rpath=/none -rpath /none"],
        &["--gc-sections", "--gc-section", "-gc-s", "--start --end --gc-sections"],
        &["-E", "--export-dyn", "-exp"],
        &["-u sort", "-usort", "--undef=sort", "-undefine sort"],
        &["--unique=.text", "-unique=.text", "-uniq=.text"],
        &["-ustart", "--undefined=start"],
        &["--defsym=a=b+1", "--defsym a=(b)+0x1"],
    ] {
        assert_ne!(options(lines[0]).settings, Settings::default());
        lines
            .iter()
            .for_each(|line| assert_eq!(options(line).settings, options(lines[0]).settings, "{line}"));
    }
    assert_eq!(options("-omagic").output_path(), Path::new("magic"));
    assert_eq!(options("-library").inputs[0].source, InputSource::Library("ibrary".into()));
    assert_eq!(options("-Ttext.ld").inputs[0].source, InputSource::Script("text.ld".into()));
    assert_eq!(options("--build-id a.o").inputs.len(), 1);
    assert_eq!(options("--build-id=0x01-ff").settings.build_id, BuildId::Fixed(vec![1, 255]));
    assert_eq!(options("-L=/lib -L$SYSROOT/x --sysroot=/r").search_paths, ["/r/lib", "/r/x"].map(Path::new));
}

#[test]
fn positional_state() {
    let inputs = options("--as-needed a --push-state --no-as-needed -static --whole-archive b --pop-state c --start-lib d --end-lib --override=e").inputs;
    let plain = InputState::default();
    let as_needed = InputState { as_needed: true, ..plain };
    let whole = InputState { static_only: true, whole_archive: true, ..plain };
    let expected = [
        as_needed,
        whole,
        as_needed,
        InputState { lazy: true, ..as_needed },
        InputState { overrides: true, ..plain },
    ];
    assert!(inputs.iter().map(|input| input.state).eq(expected));
}

#[test]
fn paths_that_change_between_links_are_not_settings() {
    let line = "-o x a.o -L/t -plugin-opt=t --version-script=/t --dynamic-list /t -T t --threads=2 --time";
    assert_eq!(options(line).settings, Settings::default());
}

#[test]
fn errors_name_the_option() {
    for (line, expected) in [
        ("--frobnicate=1", "unknown option: --frobnicate=1"),
        ("-export-dynamik", "unknown option: -export-dynamik"),
        ("-embedded-relocs", "unknown option: -embedded-relocs"),
        ("-mri=a", "unknown option: -mri=a"),
        ("--remap-inputs=a", "--remap-inputs: expected PATTERN=FILE, not 'a'"),
        ("--incr", "unknown option: --incr"),
        ("--", "unknown option: --"),
        ("-hash=gnu", "ambiguous option: -hash"),
        ("-sx", "unknown option: -sx"),
        ("-z retpolineplt", "unknown option: -z retpolineplt"),
        ("-z gcs=some", "-z gcs: expected one of always, never, implicit, not 'some'"),
        ("-o", "-o needs a value: FILE"),
        ("-z stack-size", "-z stack-size needs a value: BYTES"),
        ("--gc-sections=1", "--gc-sections takes no value"),
        ("--icf=some", "--icf: expected one of none, safe, all, not 'some'"),
        ("-z max-page-size=3", "-z max-page-size: expected a power of two, at most 4 GiB, not '3'"),
        ("--threads=0", "--threads: expected a number from 1 to 4096, not '0'"),
        ("--pop-state", "--pop-state without --push-state"),
        ("-)", "--end-group without --start-group"),
        ("-shared -r", "-r cannot be used with -shared or -pie"),
        ("--defsym a=1+", "--defsym:1:5: expected an expression, found the end of the file"),
    ] {
        assert_eq!(failure(line), expected);
    }
    assert!(options("--version --frobnicate").reports.version_only);
}

#[test]
fn undefined_symbols_depend_on_the_output() {
    use relink_diagnostic::Report::*;
    for (line, expected) in [
        ("", (Error, Error)),
        ("-shared", (Ignore, Ignore)),
        ("-shared -z defs", (Error, Ignore)),
        ("--allow-shlib-undefined --warn-unresolved-symbols", (Warning, Ignore)),
        ("--unresolved-symbols=ignore-in-object-files", (Ignore, Error)),
    ] {
        let settings = options(line).settings;
        assert_eq!((settings.undefined_in_objects(), settings.undefined_in_libraries()), expected, "{line}");
    }
}

#[test]
fn response_files_split_as_gcc_writes_them() {
    let text = "\u{feff}-o\t'a b'\r\n\"it's\" c\\ d \\\r\n é\"\\\"\" ''\r\n";
    assert_eq!(response_file::split(text.as_bytes()).unwrap(), ["-o", "a b", "it's", "c d", "é\"", ""]);
    assert!(response_file::split(b"'open").is_err());
    assert!(response_file::split(b"a\0.\0o\0").is_err());
}

#[test]
fn response_files_nest_within_limits() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: usize| format!("@{}/{name}", folder.path().display());
    let write = |name: usize, text: String| fs::write(&at(name)[1..], text).unwrap();
    write(0, "a.o".into());
    (1..70).for_each(|name| write(name, format!("{0} {0}", at(name - 1))));
    write(100, at(100));
    assert_eq!(options(&at(3)).inputs.len(), 8);
    assert!(failure(&at(40)).ends_with("more than 10000 response files"));
    assert!(failure(&at(69)).ends_with("nested more than 64 deep"));
    assert!(failure(&at(100)).ends_with("100: response file includes itself"));
    assert_eq!(options("-rpath @loader_path").settings.rpaths, ["@loader_path"]);
}

#[test]
fn each_name_has_one_row() {
    for entry in GROUPS.iter().flat_map(|group| group.entries) {
        for name in entry.names {
            assert_eq!(find(without_dashes(name)).unwrap().names, entry.names);
            assert!(
                name.len() == 2 || !name.starts_with("-o") && !name.starts_with("-l"),
                "{name} needs two dashes"
            );
        }
    }
}

#[test]
fn each_of_gnu_lds_options_is_taken_or_refused_with_a_reason() {
    for name in abbreviations::GNU_NAMES.split_ascii_whitespace().map(str::as_bytes) {
        assert_ne!(find(name).is_some(), refused::reason(name).is_some(), "{}", name.escape_ascii());
    }
}

#[test]
fn the_manual_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/options.md");
    if std::env::var_os("RELINK_BLESS").is_some() {
        fs::write(path, manual()).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == manual(), "run this test with RELINK_BLESS=1");
}

#[test]
fn random_command_lines_never_panic() {
    let names: Vec<_> = GROUPS.iter().flat_map(|group| group.entries).flat_map(|entry| entry.names).collect();
    let values =
        ["", "=", "=0", "=0x", "=18446744073709551616", "=a=", "=a=(", " é", " -", " --", "'", "\\", "=all"];
    let mut random = fastrand::Rng::with_seed(1);
    let mut accepted = 0;
    for _ in 0..20_000 {
        let words = (0..random.usize(1..4))
            .map(|_| format!("{}{} ", random.choice(&names).unwrap(), random.choice(values).unwrap()));
        if let Ok(arguments) = response_file::split(words.collect::<String>().as_bytes()) {
            accepted += usize::from(parse(arguments).is_ok());
        }
    }
    assert!(accepted > 1000);
}

#[test]
fn lld_may_be_told_its_flavor() {
    assert_eq!(options("-flavor gnu a.o").inputs.len(), 1);
    assert_eq!(failure("-flavor wasm a.o"), "-flavor: expected one of gnu, ld, not 'wasm'");
}

#[test]
fn what_is_known_of_another_linkers_command_line() {
    let known = parse_known("--new -z new --icf=new a.o -o app -lm".split(' ').map(OsString::from)).unwrap();
    assert_eq!((known.output_path(), known.inputs.len()), (Path::new("app"), 2));
}

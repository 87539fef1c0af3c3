//! Comparisons, budgets, the treemap, and input that is odd or damaged.

use crate::programs::*;
use fastrand::Rng;
use relink_testbed::{Project, Suite};

/// Makes `old.elf`, and `new.elf`, in which `counters` has 40 more bytes.
fn link_two(project: &Project) {
    compile(project, M4);
    project.run(&format!(
        "link() {{ arm-none-eabi-ld -T board.ld main.o libparts.a -o $1.elf -Map $1.map; }}; link old
        sed -i 's/\\[25\\]/[35]/' source/main.c; {M4} -Os -g -ffreestanding -ffunction-sections -fdata-sections -c source/main.c; link new"
    ));
}

pub fn add(suite: &mut Suite) {
    suite.test("command::against", &[tool(M4)], |project| {
        link_two(project);
        for (before, object) in [("", "main.o"), ("rm old.map", "source/main.c")] {
            project.run(before);
            let report = measure(project, "new.elf --against old.elf");
            let grown: Vec<_> =
                rows(&report, "symbols").filter(|row| row["sizes"]["FLASH"] != row["old"]["FLASH"]).collect();
            assert_eq!(grown, [row(&report, "symbols", "counters")]);
            assert_eq!(
                [&grown[0]["old"]["RAM"], &grown[0]["sizes"]["RAM"], &grown[0]["sizes"]["FLASH"]],
                [100, 140, 140]
            );
            assert_eq!(grown[0]["object"], object);
        }
        let printed = project.run("relink size old.elf --against new.elf --by symbol | tr -s ' '");
        assert!(printed.contains("-40 -40 -40 counters"), "{printed}");
        assert_eq!(rows(&measure(project, "new.elf --against new.elf"), "symbols").count(), 0);
    });

    suite.test("command::budgets", &[tool(M4)], |project| {
        link_two(project);
        let flash = row(&measure(project, "new.elf"), "regions", "FLASH")["used"].as_u64().unwrap();
        for (arguments, code, said) in [
            (&*format!("--budget FLASH={flash} --budget ram=50% --budget file=1M"), 0, ""),
            (&format!("--budget FLASH={}", flash - 1), 1, "which is 1 over its budget"),
            (&format!("--json --budget FLASH={} | true", flash - 1), 1, "which is 1 over its budget"),
            ("--budget FLASH=1K", 1, "of 1,024"),
            ("--budget RAM=10%", 1, "of 819"),
            ("--against old.elf --budget FLASH=+40", 0, ""),
            ("--against old.elf --budget FLASH=+39", 1, "FLASH grew by 40 bytes"),
            ("--budget FLASH=+39", 2, "needs --against"),
            ("--budget FLSH=1K", 2, "FLASH, RAM, file"),
            ("--no-map --budget flash=90%", 2, "capacity of flash is not known"),
            ("--budget FLASH=much", 2, "such as FLASH=64K"),
        ] {
            let outcome = project.attempt(&format!("relink size new.elf {arguments}"));
            assert!(outcome.code == Some(code) && outcome.stderr.contains(said), "{arguments}: {outcome:?}");
        }
    });

    const ODD_NAME: &str = "</script><!--<img src=x onerror=alert(1)>\x1b[2J&amp;";
    let link_odd_name = |project: &Project| {
        project.write(
            "a.s",
            ".globl _start\n_start: ret\n.data\n.type odd,@object\nodd: .zero 5000\n.size odd, 5000\n",
        );
        project
            .write("name", ODD_NAME)
            .run("as a.s -o a.o; ld a.o; objcopy --redefine-sym \"odd=$(sed 's/=/:/g' name)\" a.out");
        ODD_NAME.replace('=', ":")
    };
    suite.test("command::names_stay_text", &["cc"], move |project| {
        let name = link_odd_name(project);
        row(&measure(project, "a.out"), "symbols", &name);
        let printed = project.run("relink size a.out --html page.html");
        assert!(printed.contains("\\u{1b}[2J") && !printed.contains('\x1b'));
        let page = project.read("page.html");
        assert!(page.matches("</script>").count() == 2 && !page.contains("<!--") && !page.contains("<img"));
        assert!(project.fail("relink size a.out --html ./a.out").contains("would replace"));
    });

    suite.test("command::the_treemap_in_a_browser", &["cc", "chromium"], move |project| {
        link_odd_name(project);
        let page = project.run(
            "relink size a.out --html page.html > /dev/null; ((EUID)) || as_root=--no-sandbox
            chromium --headless $as_root --disable-gpu --no-first-run --disable-background-networking --disable-component-update \\
                --disable-sync --user-data-dir=profile --dump-dom \"file://$PWD/page.html\"",
        );
        assert!(page.contains("&amp;amp;<br>5,000</div>"), "{page}");
    });
    // A browser is a large thing to install for one test.
    if which::which("chromium").is_err() {
        suite.ignore_last();
    }

    suite.test("command::damaged_files", &[tool(M4)], |project| {
        compile(project, M4);
        project.run("arm-none-eabi-ld -N --emit-relocs -T board.ld main.o libparts.a -o good -Map good.map; : > empty");
        for file in ["empty", "libparts.a", "board.ld"] {
            assert!(project.fail(&format!("relink size {file}")).contains(&format!("{file}: not an ELF file")));
        }
        for seed in relink_testbed::seed_range(0..40) {
            let mut random = Rng::with_seed(seed);
            for (good, bad) in [("good", "bad"), ("good.map", "bad.map")] {
                let mut bytes = std::fs::read(project.path(good)).unwrap();
                for _ in 0..random.usize(..30) {
                    let (index, any) = (random.usize(4..bytes.len()), random.u8(..));
                    bytes[index] = random.choice([0, 1, b'7', 0x80, 0xff, any]).unwrap();
                }
                project.write(bad, bytes);
            }
            let outcome = project.attempt("relink size bad --why table || test $? = 2; relink size bad");
            match outcome.code {
                Some(0) => _ = measure(project, "bad"),
                code => assert!(code == Some(2) && outcome.stderr.contains("bad: "), "seed {seed}: {outcome:?}"),
            }
        }
    });
}

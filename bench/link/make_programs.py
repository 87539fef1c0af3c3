"""The real programs that make builds: gdb, and a compiler made of LLVM's archives."""

import re
from pathlib import Path

from edits import CXX_KINDS, Change, Edit, Site, add, insert, mark, undo
from workload import JOBS, Workload, capture, write_if_changed


class Gdb(Workload):
    output = "gdb"
    arguments = ("-nx", "-batch", "-ex", "print 6 * 7", "-ex", "print nothing", "-ex", "print $1 + 1")
    # The last command runs only if the exception thrown by the one before it was caught.
    answer = "$2 = 43"
    flags = "-g -O0"

    @property
    def sources(self) -> Path:
        return self.folder / "gdb/gdb"

    def prepare(self) -> None:
        build = self.folder / "build"
        if (build / "Makefile").exists():
            return
        archive = next(Path("/usr/src").glob("gdb.tar.*"), None)
        if not archive:
            raise LookupError("gdb's source is missing: install the packages in bench/link/packages")
        build.mkdir(parents=True, exist_ok=True)
        capture("tar", "xf", archive, folder=self.folder)
        off = ["nls", "sim", "gdbserver", "source-highlight", "werror"]
        options = [f"--disable-{name}" for name in off] + ["--without-python", "--without-guile"]
        flags = [f"{name}={self.flags}" for name in ("CFLAGS", "CXXFLAGS")]
        capture("../gdb/configure", *options, *flags, "MAKEINFO=true", folder=build)

    def build_command(self) -> list[str]:
        if (self.folder / "build/gdb/gdb.o").exists():
            return ["make", JOBS, "-C", "build/gdb", "gdb", "MAKEINFO=true"]
        return ["make", JOBS, "-C", "build", "all-gdb", "MAKEINFO=true"]

    def forget_output(self) -> None:
        (self.folder / "build/gdb/gdb").unlink(missing_ok=True)

    @staticmethod
    def initializer(file: str) -> Site:
        return Site(file, r"void\n_initialize_\w+ \(\)\n\{")

    def edits(self) -> list[Edit]:
        container = add("template", self.initializer("breakpoint.c"), 4, "a template in a big file")
        return [
            add("line", self.initializer("macrocmd.c"), 1, "a line in a leaf file"),
            add(
                "function", Site("utils.c", r"void\ninit_page_info \(void\)\n\{"), 2, "a function in utils.c"
            ),
            self.wide_edit(3),
            container,
            undo(container, "code removed"),
        ]

    def sites(self) -> list[Site]:
        objects = sorted((self.folder / "build/gdb").glob("*.o"))
        files = [self.sources / f"{path.stem}.c" for path in objects]
        sites = [self.initializer(file.name) for file in files if file.exists()]
        return [site for site in sites if re.search(site.head, (self.sources / site.file).read_text())]

    def kinds(self) -> list[str]:
        return list(CXX_KINDS)

    def wide_edit(self, number: int) -> Edit:
        field = f"  int added_{number};\n"
        inline = f"inline int inline_{number} () {{ return {number}; }}\n"
        call = f'fprintf (stderr, "mark-%d-\\n", inline_{number} ());'
        header = [
            Change("macrotab.h", r"\nstruct macro_source_file\n\{\n", f"$0{field}"),
            Change("macrotab.h", r"#define MACROTAB_H\n", f"$0{inline}"),
        ]
        changes = header + insert(self.initializer("macrocmd.c"), "", call)
        return Edit("a struct field in a header", changes, [mark(number)])


class GdbWithPubnames(Gdb):
    """With the lists of names from which other linkers make `.gdb_index`."""

    flags = f"{Gdb.flags} -ggnu-pubnames"


class Cc1(Workload):
    output = "cc1"
    arguments = ("-triple", "x86_64-linux-gnu", "-O2", "-S", "-o", "-", "-")
    stdin = "int answer(void) { return 6 * 7; }"
    answer = "$42, %eax"

    CLANG_LIBRARIES = """
        APINotes AST ASTMatchers Analysis AnalysisLifetimeSafety Basic CodeGen CrossTU Driver Edit ExtractAPI
        Format Frontend FrontendTool Index InstallAPI Lex Options Parse Rewrite RewriteFrontend Sema
        Serialization StaticAnalyzerCheckers StaticAnalyzerCore StaticAnalyzerFrontend Support ToolingCore
        ToolingInclusions
    """.split()

    def prepare(self) -> None:
        def ask(*question: str) -> str:
            return capture("llvm-config-22", *question).strip()

        archives = " ".join(f"{ask('--libdir')}/libclang{name}.a" for name in self.CLANG_LIBRARIES)
        archives += " " + ask("--link-static", "--libfiles", "all")
        write_if_changed(self.folder / "cc1.cpp", Path(__file__).with_name("cc1.cpp").read_text())
        write_if_changed(
            self.folder / "Makefile",
            f"cc1: cc1.o\n\tclang++-22 -o $@ $< -Wl,--start-group {archives} -Wl,--end-group -lz -lzstd -lxml2 -lz3\n"
            f"cc1.o: cc1.cpp\n\tclang++-22 -g {ask('--cxxflags')} -c $<\n",
        )

    def build_command(self) -> list[str]:
        return ["make"]

    def forget_output(self) -> None:
        (self.folder / "cc1").unlink(missing_ok=True)

    def edits(self) -> list[Edit]:
        main = Site("cc1.cpp", r"int main\(.*\{")
        configure = Site("cc1.cpp", r"static bool configure\(.*\{")
        container = add("template", configure, 3, "a template")
        call = 'llvm::errs() << "mark-4-" << llvm::sys::getHostCPUName() << "\\n";'
        return [
            add("line", main, 1, "a line"),
            add("function", configure, 2, "a function"),
            container,
            Edit(
                "a header and a library call",
                insert(main, "#include <llvm/TargetParser/Host.h>", call),
                [mark(4)],
            ),
            undo(container, "code removed"),
        ]

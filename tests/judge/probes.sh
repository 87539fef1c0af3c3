# shellcheck shell=bash
# Each probe shows ./output to a tool. It prints what the tool found, without addresses, and sends the tool's
# complaints to standard error. $KIND is the kind of output.

# Some tools loop on what they cannot read.
ulimit -t 20
root=$PWD
export LC_ALL=C LD_LIBRARY_PATH=.:$root DEBUGINFOD_URLS=
copies=(copy{00..99}.so)

# Makes the programs that load a library. They are linked against stand-ins, so that they serve for any output.
prepare() {
    [[ $KIND == Library ]] || return 0
    mkdir stand-ins linkers
    ln -s "$(command -v ld.lld-22)" linkers/ld.lld
    cd stand-ins || return
    echo 'int unit_entry(void) { return 0; }' | gcc -xc -shared -fPIC -nostdlib - -o output
    tee "${copies[@]}" <output >/dev/null
    gcc ../main.o -L. -l:output -o ../launcher
    gcc -c ../host.c
    gcc host.o -o ../opener
    gcc host.o -L. -Wl,--no-as-needed "${copies[@]/#/-l:}" -o ../needer
}

# The program that runs the output in the current folder.
program() { if [[ $KIND == Library ]]; then echo "$root/launcher"; else echo ./output; fi; }
start() { (cd "$1" && limited "$(program)"); }
limited() { timeout 300 "$@"; }
without_addresses() { sed -E 's/0x[0-9a-fA-F]+/ADDRESS/g; s/([Pp]rocess|LWP) [0-9]+/\1/g'; }

# Goes on in a new folder, with a copy of the output.
enter_copy() {
    rm -rf copy
    mkdir copy
    cp output copy
    cd copy || return
}

link_against() {
    gcc -B"$root/linkers" -fuse-ld="$1" "$root/main.o" -L. -l:output -Wl,-rpath-link,"$root" -o user
    limited ./user
}

take_symbols() {
    echo '.globl user; user: call unit_entry; .section .note.GNU-stack' | as -o user.o
    "$1" user.o --just-symbols=output -e user -o user
    nm --plugin /dev/null -j user | grep -x unit_entry
}

with_100_copies() {
    enter_copy
    tee "${copies[@]}" <output >/dev/null
    limited "$@"
}
need_100_copies() { with_100_copies "$root/needer"; }
open_100_copies() { with_100_copies "$root/opener" "${copies[@]}"; }

readelf_all() { readelf -aW output | grep -E '^  (Class|Data|OS/ABI|Type|Machine|Flags):'; }

# Name, type, size of an entry, and flags. An updatable output need not promise that data has entries of one size,
# and its block of thread-locals has both of its sections or neither.
readelf_sections() {
    readelf -SW output | sed -nE 's/^ *\[ *[0-9]+\] //p' | awk '
        NR > 1 { size = NF > 8 ? $6 : ""; flags = NF == 10 ? $7 : "" }
        $1 == ".rodata" { size = ""; gsub(/[MS]/, "", flags) }
        flags ~ /T/ { if (!has_tls++) print "thread-locals", flags; next }
        NR > 1 { print $1, $2, size, flags }' | sort
}

# Type and flags. A header of the type NULL is unused space.
readelf_segments() {
    readelf -lW output | awk '$2 ~ /^0x/ && $1 != "NULL" { $2 = $3 = $4 = $5 = $6 = $NF = ""; print }' | sort
}

# The sizes of tables are left out, since holes in them are unused space.
readelf_dynamic() {
    readelf -dW output | awk '$1 ~ /^0x/ { $1 = ""; if ($2 ~ /RELA?SZ|STRSZ|RELACOUNT/) $3 = ""; print }' |
        without_addresses | sort
}

# Size, type, binding, visibility, whether it is defined, and name. A nameless local entry is unused space.
readelf_symbols() {
    readelf -sW output | awk '
        /^Symbol table/ { table = $3 }
        $1 ~ /^[0-9]+:/ && !(NF == 7 && $5 == "LOCAL") {
            print table, $3, $4, $5, $6, ($7 ~ /^[0-9]/ ? "defined" : $7), $8
        }' | sort
}

# What the loader must look up, and whether it has far more else to do than for a plain link.
readelf_relocations() {
    readelf -rW output | awk '$3 ~ /^R_/ && NF > 4 { print $3, $5 }' | sort
    count_relocations() { readelf -rWD "$1" | awk '$3 ~ /^R_/ { count++ } END { print count + 0 }'; }
    local own plain
    own=$(count_relocations output) plain=$(count_relocations ../plain/output)
    ((own <= 2 * plain + 32)) || echo "$own relocations, against $plain" >&2
}

readelf_versions() {
    readelf -VW output | awk '/File:/ { file = $5 } /Rev:/ { print $5, $NF } /Parent/ { print $2, $NF }
        $2 == "Name:" { print file, $3, $5 }' | sort
}

readelf_notes() { readelf -nW output | sed -E 's/Build ID: .*/Build ID/' | without_addresses | sort; }

readelf_strings() {
    readelf -p .comment -p .GCC.command.line -p .debug_gdb_scripts output 2>/dev/null |
        sed -nE 's/^ *\[ *[0-9a-f]+\] +//p' | sort -u
}

readelf_debug_dump() { readelf --debug-dump --debug-dump=no-follow-links -W output >/dev/null; }

nm_symbols() { nm --plugin /dev/null -P "$@" output | awk '{ print $1, $2, $4 }' | sort; }

objdump_all() {
    objdump -x output >/dev/null
    objdump -l --disassemble=unit_entry output | grep -E '^/|\(\):$'
}

elflint() { eu-elflint --gnu-ld --quiet output >&2; }

# The tool rewrites a copy in place. The result must still run, and be no less well formed.
rewrite() {
    enter_copy
    "$@" output
    readelf -aW output >/dev/null
    # With any linker, patchelf lays more than a page of tables across the end of the segment that it adds.
    elflint 2>&1 | grep -v "'.dynstr' not fully contained in segment" >&2 || true
    start .
}

separate_debug_info() {
    enter_copy
    objcopy --only-keep-debug output output.debug
    objcopy --strip-all --add-gnu-debuglink=output.debug output
    gdb_session
}

dwz_then_debug() {
    enter_copy
    dwz output
    gdb_session
}

debugedit_sources() {
    enter_copy
    debugedit --base-dir "$root" --dest-dir /usr/src/debug --list-file sources output >&2
    tr '\0' '\n' <sources | sort -u
    readelf_debug_dump
    start .
}

# The order of the debug info decides the types' numbers and which of two equal typedefs is shown, and that of the
# symbols which of two aliases names the other.
abi() {
    limited abidw --no-corpus-path output |
        sed -E "s/type-id-[0-9]+/TYPE/g; /<typedef-decl/ s/ filepath=.*//; s/ alias='[^']*'//" | sort
}

# If some units have no name index, it says so once for each, fillers included.
dwarfdump_verify() {
    llvm-dwarfdump-22 --verify output 2>&1 |
        awk '/^(error|warning)/ && !(/not covered by any Name Index/ && said++)' >&2 || true
}

gdb_session() {
    # gdb pads its table of probes to the length of the program's path.
    limited gdb -nx -batch -iex 'set debug-file-directory' -iex 'set auto-load off' \
        -x "$RELINK_SOURCE/tests/judge/session.gdb" "$(program)" | without_addresses | sed 's/ *$//'
}

lldb_session() {
    limited lldb-22 --no-lldbinit --batch -O 'settings set symbols.enable-external-lookup false' \
        -O 'settings set target.disable-aslr false' -O 'settings set target.preload-symbols false' \
        -O 'settings set stop-line-count-before 0' -O 'settings set stop-line-count-after 0' \
        -o 'breakpoint set --name visit --command "thread backtrace --count 3" --auto-continue true' \
        -o 'process launch --stdout /dev/null' "$(program)" | without_addresses
}

# The program asks Valgrind for a backtrace at each visit. Those are the list, and the rest are complaints.
valgrind_run() {
    local status=0
    limited valgrind --quiet --tool=none --num-callers=3 --log-file=valgrind.log "$(program)" || status=$?
    sed -nE 's/^==[0-9]+== +(at|by) 0x[0-9A-F]+: //p' valgrind.log
    grep -vE '^==[0-9]+== +(at|by) ' valgrind.log >&2
    return "$status"
}

#!/bin/bash
# ask.sh QUESTIONS PROGRAM [COMMAND...]: writes gdb's answers to `with`, and those without the index to `without`.
#
# The program is loaded again for each question, so that no answer comes from a unit that an earlier one had read.
# The commands follow, for running the program. Each answer starts with `>>>`.
set -eu
arguments=()
while read -r question; do
    arguments+=(-ex file -ex 'file asked' -ex "echo >>> $question\\n" -ex "$question" -ex 'info breakpoints' -ex delete)
done <"$1"
arguments+=(-ex 'echo >>> running\n')
for command in "${@:3}"; do arguments+=(-ex "$command"); done
ask() {
    { gdb -nx -batch -iex 'set debug-file-directory' -iex 'set auto-load off' "${arguments[@]}" 2>&1 || true; } |
        sed -E 's/(process|Thread|[Bb]reakpoint) [0-9a-fx.]+( \(LWP [0-9]+\))?//; s/^\$?[0-9]+(\.[0-9]+)? +//; /^No breakpoints/d'
}
cp "$2" asked
ask >with
objcopy --remove-section .gdb_index "$2" asked
ask >without

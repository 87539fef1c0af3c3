#!/bin/sh
# usage: interface.sh LIBRARY FILE [NM]
#
# Lists in FILE what a shared library exports and what it needs from other modules, and leaves FILE
# untouched if that is as before. Whatever depends on FILE is relinked only when it could break.
set -eu
symbols=$(LC_ALL=C "${3:-nm}" --dynamic --portability "$1")
printf '%s\n' "$symbols" | awk '
  $2 ~ /^[Uwv]$/ { if ($1 !~ /@/) print $1, $2; next }  # An import with a version is already bound.
  $2 ~ /^[TWi]$/ { print $1; next }
  { print $1, $2, $4 }                                  # A program may hold a copy of a variable.
' > "$2.new"
if cmp -s "$2.new" "$2"; then rm "$2.new"; else mv "$2.new" "$2"; fi

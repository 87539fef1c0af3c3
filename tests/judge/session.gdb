set breakpoint pending on
set print inferior-events on
break visit
commands
  backtrace 3
  continue
end
tbreak unit_entry
commands
  info functions -n zq
  info variables -n zq
  info types zq
  info macro __STDC__
  info probes stap provider
  continue
end
run >/dev/null

show language
set language rust
info functions -n ^program::
info variables -n ^program::
info types ^program::.*::
break program::added::edited
break program::outdated::edited
break program::shapes::Shape::area
break program::helpers::pass<program::added::Added>
break program.rs:13
print program::added::COUNT
print program::shapes::COLOURS
ptype program::added::Added
ptype program::shapes::Colour
ptype program::outdated::Outdated
complete break program::added::e
complete print program::added::C

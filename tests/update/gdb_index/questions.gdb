info functions -n
info variables -n
info types .
info address edited
break value
break edited.cc:20
break shared.h:25
break plain.c:file_function
break hidden
break area
break space::Shape::twice
break space::Shape::operator unsigned long
break space::Opaque::method
break inlined
break get
break space::Box<long, 2u>::get
break space::Box<char const*, 2>::get
break space::pass<long>
break pass<unsigned char>
break pass
break operator()
break added
break coming
break outdated_function
break label
break labelled
list added_function
info line *edited
info line *coming
info scope from_c
print space::Shape::count
print space::Opaque::total
print space::RED
print space::Mood::CROSS
print space::Shape::SIDES
print space::ADDED
print space::added_variable
print space::Box<long, 2>::made
print origin
print INNER
print OUTDATED
print OUTDATED_IN_C
print file_variable
print file_function::function_variable
print 'edited.cc'::secret
print nested_box
whatis stdout
whatis per_thread
ptype space::Shape
ptype space::Shape::Corner
ptype space::Shape::Length
ptype space::Versioned
ptype space::v1::Versioned
ptype space::Synonym
print sizeof(space::Box<long, 2>)
ptype space::Box<const char *, 2>
ptype space::Box<space::Box<long int, 2>, 3>
ptype space::Box<space::Box<long, 2U>, 3U>
ptype space::Box<long (*)(const short &), 2>
ptype space::Box<long (*)(const short &), 2U>
ptype space::Box<unsigned long space::Shape::*, 2>
ptype space::Box<const char (*)[3], 2>
complete ptype Const
ptype struct point
ptype enum inner
ptype unnamed
ptype outdated::Outdated
complete break space::
complete break add
complete print space::A
complete print file_
complete ptype space::Bo
complete print outdated
complete break edited.

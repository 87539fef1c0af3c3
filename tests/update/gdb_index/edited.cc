#include "shared.h"
namespace { struct Private { long edited; } secret; NOINLINE int hidden() { return secret.edited++; } }
extern volatile int counter;
space::Box<long> long_box;
#if VERSION == 1
namespace outdated { struct Outdated { int field; } outdated_variable; enum { OUTDATED } outdated_choice; }
space::Box<outdated::Outdated> outdated_box;
space::Mood mood;
int outdated_function() { return outdated_box.get(); }
#elif VERSION == 2
template <int N> struct Outdated : Outdated<N - 1> { int outdated() { return Outdated<N - 1>::outdated() + N; } };
template <> struct Outdated<0> { int outdated() { return counter; } };
int outdated_function() { return Outdated<12>().outdated(); }
#else
namespace space { union Added { int field; } added_variable; typedef Added Synonym; Synonym synonym; }
namespace space { enum Choice { ADDED } added_choice; static NOINLINE int added() { return counter; } }
int added_function(space::Shape &shape) { return space::added() + shape.twice() + space::pass((unsigned char)1); }
#endif
NOINLINE int edited() {
    space::inlined(counter), hidden(), long_box.get();
    return VERSION;
}

#include "shared.h"
namespace alias = space;
namespace { struct Private { char lasting; } secret; NOINLINE int hidden() { return secret.lasting++; } }
int space::Shape::count = 3, space::Opaque::total = 5;
int space::Shape::area() { return count; }
int space::Opaque::method() { return total; }
space::Box<const char *> text_box;
space::Box<space::Box<long>, 3> nested_box;
space::Box<long (*)(const short &)> function_box;
space::Box<unsigned long space::Shape::*> member_box;
space::Box<const char (*)[3]> array_box;
template <char C, bool B, space::Colour L> struct Constants {};
Constants<'a', true, space::GREEN> constants;
space::Versioned versioned;
volatile int counter;
thread_local int per_thread;
WEAK int coming();
int value() {
    auto lambda = [](int number) NOINLINE { return number + counter; };
    space::Shape shape;
    space::inlined(counter), lambda(hidden()), text_box.get(), nested_box.get(), function_box.get(), space::pass(1L);
    return counter = shape.twice() + (unsigned long)shape, edited() + from_c() + (coming ? coming() : 0);
}

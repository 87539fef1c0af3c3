#include "shared.h"
space::Mood coming_mood;
space::Box<long> coming_box;
int coming() { return coming_box.get(), 0; }

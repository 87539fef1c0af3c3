#include "shared.h"
int space::Opaque::key() { return 0; }

/* Entries, and unless ONLY_ENTRIES is defined a walker. */
#include <relink/list.h>

RELINK_LIST(letters, char);
RELINK_ENTRY_AT(letters, 7, 'Z');
RELINK_ENTRY_AT(letters, -7, 'A');

#ifndef ONLY_ENTRIES
void old_walk(void (*put)(char)) { RELINK_FOR_EACH(letters, letter) put(*letter); }
#endif

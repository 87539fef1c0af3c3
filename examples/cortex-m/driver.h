/* The list of drivers. Each adds itself, and its key says how early it starts. */
#pragma once
#include <relink/list.h>

struct driver {
    const char *name;
    void (*start)(void);
};

RELINK_LIST(drivers, struct driver);

#define REGISTER(address) (*(volatile uint32_t *)(address))

void print(const char *text);

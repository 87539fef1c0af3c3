/* Starts every driver, without naming any. */
#include "driver.h"

static void greet(void) { print("hello from flash\n"); }

RELINK_ENTRY_AT(drivers, 100, {"greeting", greet});

int main(void) {
    RELINK_FOR_EACH(drivers, driver) driver->start();
    RELINK_FOR_EACH(drivers, driver) {
        print("started ");
        print(driver->name);
        print("\n");
    }
    return 0;
}

# Drivers that register themselves, on a Cortex-M3. `make run` boots the firmware under QEMU.
CC = arm-none-eabi-gcc
CFLAGS = -mcpu=cortex-m3 -mthumb -Os -std=c11 -Wall -Wextra -ffreestanding -ffunction-sections -fdata-sections
INCLUDE = ../../include
SCRIPT = board.ld
SOURCES = startup.c main.c clock.c uart.c

firmware.elf: $(SOURCES) driver.h $(SCRIPT)
	$(CC) $(CFLAGS) -I"$(INCLUDE)" -nostdlib -T $(SCRIPT) -Wl,--gc-sections $(LDFLAGS) $(SOURCES) -lc -o $@

run: firmware.elf
	qemu-system-arm -M lm3s6965evb -display none -monitor none -serial stdio -no-reboot -kernel $<

.PHONY: run

#!/bin/bash
# Makes the files of docs/size.md: old.elf and app.elf, whose font is larger, with their inputs and maps.
cat > board.ld << 'END'
MEMORY { FLASH (rx) : ORIGIN = 0x8000000, LENGTH = 64K  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 8K }
ENTRY(reset)
SECTIONS {
  .text : { *(.text*) *(.rodata*) } >FLASH
  .data : { *(.data*) } >RAM AT>FLASH
  .bss : { *(.bss*) } >RAM
}
END
sed s/64K/1K/ board.ld > tiny.ld

# define SECTION NAME TYPE SIZE [CONTENTS]
define() {
  printf '.section %s.%s\n.balign 4\n.globl %s\n.type %s, %%%s\n' "$1" "$2" "$2" "$2" "$3"
  printf '%s: %s\n.org %s\n.size %s, %s\n' "$2" "${5:-}" "$4" "$2" "$4"
}
assemble() { { echo '.syntax unified; .thumb'; cat; } | arm-none-eabi-as -mcpu=cortex-m4 -o "$1"; }
{
  define .text reset function 40 'bl main'
  define .text main function 120 'bl draw_text; ldr r0, =settings; .pool'
  define .data settings object 64
} | assemble main.o
for build in old:1000 app:1200; do
  {
    define .text draw_text function 200 'ldr r0, =glyphs; ldr r1, =frame; .pool'
    define .rodata glyphs object "${build#*:}"
    define .bss frame object 1024
  } | assemble font.o
  arm-none-eabi-ar rc libfont.a font.o
  arm-none-eabi-ld -T board.ld --gc-sections main.o libfont.a -o "${build%:*}.elf" -Map "${build%:*}.map"
done

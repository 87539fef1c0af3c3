/* A script of the kind that chip vendors generate. */
ENTRY(reset)
MEMORY {
  FLASH (rx) : ORIGIN = FLASH_START, LENGTH = 256K
  RAM (xrw) : ORIGIN = 0x20000000, LENGTH = 16K
}
stack_top = ORIGIN(RAM) + LENGTH(RAM);

SECTIONS {
  .vectors : { KEEP(*(.vectors)) } >FLASH
  .text : {
    *(.text) *(.text*) *(.glue_7) *(.glue_7t) *(.eh_frame)
    KEEP(*(.init)) KEEP(*(.fini))
    . = ALIGN(4);
  } >FLASH
  .rodata : { *(.rodata) *(.rodata*) . = ALIGN(4); } >FLASH
  .ARM.extab : { *(.ARM.extab* .gnu.linkonce.armextab.*) } >FLASH
  .ARM : { __exidx_start = .; *(.ARM.exidx*) __exidx_end = .; } >FLASH
  .init_array : {
    PROVIDE_HIDDEN(__init_array_start = .);
    KEEP(*(SORT(.init_array.*))) KEEP(*(.init_array*))
    PROVIDE_HIDDEN(__init_array_end = .);
  } >FLASH
  .fini_array : { KEEP(*(SORT(.fini_array.*))) KEEP(*(.fini_array*)) } >FLASH

  data_image = LOADADDR(.data);
  .data : ALIGN(4) {
    data_start = .;
    *(.data) *(.data*) *(.ram_code*) *(.got.plt) *(.got)
    . = ALIGN(4);
    data_end = .;
  } >RAM AT>FLASH
  .bss : { bss_start = .; *(.bss) *(.bss*) *(COMMON) . = ALIGN(8); bss_end = .; } >RAM
  PROVIDE(end = bss_end);

  .ARM.attributes 0 : { *(.ARM.attributes) }
}

/* Macros for programs that check themselves. They use s10, s11, t5 and t6. */

#if __riscv_xlen == 32
#define LOAD lw
#define POINTER .4byte
#else
#define LOAD ld
#define POINTER .8byte
#endif

.macro exit
    li a7, 93
    ecall
.endm

.macro pass
    li a0, 0
    exit
.endm

/* Exits unless two registers are equal. s11 counts the checks, and the exit code is its low bits. */
.macro same left, right
    addi s11, s11, 1
    beq \left, \right, .Lsame\@
    andi a0, s11, 127
    addi a0, a0, 128
    exit
.Lsame\@:
.endm

.macro equals register, number
    li t6, \number
    same \register, t6
.endm

/* Loads an address from a word of data, which no relaxation touches. */
.macro exact register, address
    .pushsection .rodata
    .balign 8
.Lexact\@: POINTER \address
    .popsection
    .option push
    .option norelax
    LOAD \register, .Lexact\@
    .option pop
.endm

.macro points register, address
    exact t6, \address
    same \register, t6
.endm

.macro start
    .globl _start
_start:
    li s11, 0
    exact gp, __global_pointer$
.endm

.macro function name
    .globl \name
    .type \name, @function
\name:
.endm

.macro end name
    .size \name, . - \name
.endm

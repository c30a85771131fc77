// The routines that mod.rs declares and exports, for aarch64.
.pushsection .text
.balign 4

.type toyprof_own_site, %function
toyprof_own_site:
    .cfi_startproc
    mrs x0, tpidr_el0
    add x0, x0, #:tprel_hi12:toyprof_thread_site
    add x0, x0, #:tprel_lo12_nc:toyprof_thread_site
    ret
    .cfi_endproc

// Does `operation` to every register that a C function may change, in a frame of 688 bytes.
.macro toyprof_each_register operation
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18
    \operation x\number, [sp, 8 + 8 * \number]
    .endr
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
    \operation q\number, [sp, 176 + 16 * \number]
    .endr
.endm

// Keeps every register, so that the search costs a function's arguments nothing.
.globl toyprof_add_context
.type toyprof_add_context, %function
toyprof_add_context:
    .cfi_startproc
    sub sp, sp, 688
    .cfi_def_cfa_offset 688
    str x30, [sp]
    .cfi_offset x30, -688
    toyprof_each_register str
    bl {add}
    toyprof_each_register ldr
    ldr x30, [sp]
    .cfi_restore x30
    add sp, sp, 688
    .cfi_def_cfa_offset 0
    ret
    .cfi_endproc

.popsection

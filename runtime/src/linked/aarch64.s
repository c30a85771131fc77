// The routines that machine.rs declares, for aarch64.
.pushsection .text
.balign 4

.type toyprof_call_on, %function
toyprof_call_on:
    .cfi_startproc
    stp x29, x30, [sp, -160]!
    .cfi_def_cfa_offset 160
    .cfi_offset x29, -160
    .cfi_offset x30, -152
    mov x29, sp
    .cfi_def_cfa_register x29
    stp x19, x20, [sp, 16]
    stp x21, x22, [sp, 32]
    stp x23, x24, [sp, 48]
    stp x25, x26, [sp, 64]
    stp x27, x28, [sp, 80]
    stp d8, d9, [sp, 96]
    stp d10, d11, [sp, 112]
    stp d12, d13, [sp, 128]
    stp d14, d15, [sp, 144]
    str x29, [x3]
    cbz x2, 1f
    mov sp, x2
1:  blr x1
    mov w0, 1
.Ltoyprof_return:
    mov sp, x29
    ldp x19, x20, [sp, 16]
    ldp x21, x22, [sp, 32]
    ldp x23, x24, [sp, 48]
    ldp x25, x26, [sp, 64]
    ldp x27, x28, [sp, 80]
    ldp d8, d9, [sp, 96]
    ldp d10, d11, [sp, 112]
    ldp d12, d13, [sp, 128]
    ldp d14, d15, [sp, 144]
    ldp x29, x30, [sp], 160
    .cfi_def_cfa sp, 0
    .cfi_restore x29
    .cfi_restore x30
    ret
    .cfi_endproc

.type toyprof_escape, %function
toyprof_escape:
    mov x29, x0
    mov w0, 0
    b .Ltoyprof_return

// Calls x9, then jumps to what it returned with the argument registers as they were.
.type toyprof_intercept, %function
toyprof_intercept:
    .cfi_startproc
    stp x29, x30, [sp, -80]!
    .cfi_def_cfa_offset 80
    .cfi_offset x29, -80
    .cfi_offset x30, -72
    stp x0, x1, [sp, 16]
    stp x2, x3, [sp, 32]
    stp x4, x5, [sp, 48]
    stp x6, x7, [sp, 64]
    blr x9
    mov x16, x0
    ldp x0, x1, [sp, 16]
    ldp x2, x3, [sp, 32]
    ldp x4, x5, [sp, 48]
    ldp x6, x7, [sp, 64]
    ldp x29, x30, [sp], 80
    .cfi_def_cfa_offset 0
    .cfi_restore x29
    .cfi_restore x30
    br x16
    .cfi_endproc

// The precompiled `core` names this. The runtime never unwinds, so it says to carry on.
.weak rust_eh_personality
.hidden rust_eh_personality
.type rust_eh_personality, %function
rust_eh_personality:
    mov w0, 8
    ret

.popsection

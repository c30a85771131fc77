# The routines that mod.rs declares and exports, for x86-64.
.pushsection .text

.type toyprof_own_site, @function
toyprof_own_site:
    .cfi_startproc
    mov rax, fs:0
    lea rax, [rax + toyprof_thread_site@tpoff]
    ret
    .cfi_endproc

# Keeps every register, so that the search costs a function's arguments nothing.
.globl toyprof_add_context
.type toyprof_add_context, @function
toyprof_add_context:
    .cfi_startproc
    .irp register, rax, rdi, rsi, rdx, rcx, r8, r9, r10, r11
    push \register
    .cfi_adjust_cfa_offset 8
    .endr
    sub rsp, 256
    .cfi_adjust_cfa_offset 256
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movups [rsp + 16 * \number], xmm\number
    .endr
    call {add}
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movups xmm\number, [rsp + 16 * \number]
    .endr
    add rsp, 256
    .cfi_adjust_cfa_offset -256
    .irp register, r11, r10, r9, r8, rcx, rdx, rsi, rdi, rax
    pop \register
    .cfi_adjust_cfa_offset -8
    .endr
    ret
    .cfi_endproc

.popsection

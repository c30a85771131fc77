# The routines that machine.rs declares, for x86-64.
.pushsection .text

.type toyprof_call_on, @function
toyprof_call_on:
    .cfi_startproc
    push rbp
    .cfi_def_cfa_offset 16
    .cfi_offset rbp, -16
    mov rbp, rsp
    .cfi_def_cfa_register rbp
    push rbx
    push r12
    push r13
    push r14
    push r15
    mov [rcx], rbp
    test rdx, rdx
    cmovnz rsp, rdx
    and rsp, -16
    call rsi
    mov eax, 1
.Ltoyprof_return:
    lea rsp, [rbp - 40]
    pop r15
    pop r14
    pop r13
    pop r12
    pop rbx
    pop rbp
    .cfi_def_cfa rsp, 8
    ret
    .cfi_endproc

.type toyprof_escape, @function
toyprof_escape:
    mov rbp, rdi
    xor eax, eax
    jmp .Ltoyprof_return

# Calls r11, then jumps to what it returned with the argument registers as they were.
.type toyprof_intercept, @function
toyprof_intercept:
    .cfi_startproc
    .irp register, rax, rdi, rsi, rdx, rcx, r8, r9
    push \register
    .cfi_adjust_cfa_offset 8
    .endr
    call r11
    mov r11, rax
    .irp register, r9, r8, rcx, rdx, rsi, rdi, rax
    pop \register
    .cfi_adjust_cfa_offset -8
    .endr
    jmp r11
    .cfi_endproc

# The precompiled `core` names this. The runtime never unwinds, so it says to carry on.
.weak rust_eh_personality
.hidden rust_eh_personality
.type rust_eh_personality, @function
rust_eh_personality:
    mov eax, 8
    ret

.popsection

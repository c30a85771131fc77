//! A qemu plugin that prints how many instructions the guest executed. It is a crate by itself,
//! which `measure.rs` builds. The declarations follow qemu's `qemu-plugin.h`.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

type Block = *mut c_void;

unsafe extern "C" {
    fn qemu_plugin_register_vcpu_tb_trans_cb(id: u64, callback: extern "C" fn(u64, Block));
    fn qemu_plugin_register_atexit_cb(id: u64, callback: extern "C" fn(u64, usize), data: usize);
    fn qemu_plugin_tb_n_insns(block: Block) -> usize;
    fn qemu_plugin_register_vcpu_tb_exec_cb(
        block: Block,
        callback: extern "C" fn(c_uint, usize),
        flags: c_int,
        data: usize,
    );
}

/// The oldest version of the interface that qemu accepts. The calls above are the same in both.
#[unsafe(no_mangle)]
static qemu_plugin_version: c_int = if cfg!(qemu_9) { 2 } else { 1 };

static INSTRUCTIONS: AtomicUsize = AtomicUsize::new(0);

#[unsafe(no_mangle)]
extern "C" fn qemu_plugin_install(
    id: u64,
    _: *const c_void,
    _: c_int,
    _: *const *const c_char,
) -> c_int {
    // SAFETY: `id` is the one that qemu gave this plugin.
    unsafe {
        qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
        qemu_plugin_register_atexit_cb(id, ended, 0);
    }
    0
}

extern "C" fn on_block_translated(_: u64, block: Block) {
    // SAFETY: qemu keeps `block` valid during this callback.
    unsafe {
        qemu_plugin_register_vcpu_tb_exec_cb(block, executed, 0, qemu_plugin_tb_n_insns(block))
    }
}

extern "C" fn on_block_executed(_: c_uint, instructions: usize) {
    INSTRUCTIONS.fetch_add(instructions, Relaxed);
}

extern "C" fn on_exit(_: u64, _: usize) {
    eprintln!("instructions: {}", INSTRUCTIONS.load(Relaxed));
}

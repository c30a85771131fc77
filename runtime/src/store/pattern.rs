//! Expands the placeholders of `TOYPROF_FILE`.

use alloc::format;
use alloc::vec::Vec;

use crate::syscall;

/// The values of the placeholders, apart from the host name.
#[derive(Clone, Copy)]
pub struct PatternValues<'a> {
    /// `%p`.
    pub process_id: usize,
    /// `%m`.
    pub build_id: u64,
    /// `%t`.
    pub temporary_directory: &'a [u8],
}

/// Replaces `%p`, `%m`, `%Nm`, `%h` and `%t` in `pattern`. Any other `%` stays.
pub fn expand_pattern(mut pattern: &[u8], values: PatternValues<'_>) -> Vec<u8> {
    let mut path = Vec::new();
    loop {
        pattern = match pattern {
            [b'%', b'p', rest @ ..] => {
                path.extend(format!("{}", values.process_id).bytes());
                rest
            }
            // clang's `%4m` spreads runs over 4 files. Here one file takes them all.
            [b'%', b'm', rest @ ..] | [b'%', b'1'..=b'9', b'm', rest @ ..] => {
                path.extend(format!("{:016x}", values.build_id).bytes());
                rest
            }
            [b'%', b'h', rest @ ..] => {
                append_host_name(&mut path);
                rest
            }
            [b'%', b't', rest @ ..] => {
                path.extend(values.temporary_directory);
                rest
            }
            [byte, rest @ ..] => {
                path.push(*byte);
                rest
            }
            [] => return path,
        };
    }
}

fn append_host_name(path: &mut Vec<u8>) {
    const NODE_NAME: usize = 1;
    let mut names = [[0u8; 65]; 6];
    // SAFETY: `names` is laid out as `struct utsname`.
    let _ = unsafe { syscall::invoke_syscall(syscall::UNAME, [names.as_mut_ptr() as usize]) };
    path.extend(names[NODE_NAME].iter().take_while(|&&byte| byte != 0));
}

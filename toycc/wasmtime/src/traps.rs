//! Turns the backtrace of a trap or a host error into the frames that it abandoned.

use std::hash::BuildHasher;
use std::sync::Arc;

use cranelift_codegen::ir::{SourceLoc, TrapCode};
use cranelift_module::FuncId;
use rustc_hash::{FxBuildHasher, FxHashMap};
use toycc_hooks::{AbandonedFrame, HostedModuleId, StopCause};
use wasmtime::{FrameInfo, Trap, WasmBacktrace};

use crate::binary::Binary;

/// What `wasmtime-cranelift` adds to a `Trap` to get a user trap code of Cranelift's.
const USER_TRAP_OFFSET: u8 = 3;

/// Why the innermost frame of `error` stopped.
pub fn find_stop_cause(error: &wasmtime::Error) -> StopCause {
    let Some(&trap) = error.downcast_ref::<Trap>() else {
        return StopCause::Call;
    };
    StopCause::Trap(match trap {
        Trap::Interrupt | Trap::OutOfFuel => return StopCause::Preemption,
        Trap::StackOverflow => TrapCode::STACK_OVERFLOW,
        Trap::MemoryOutOfBounds => TrapCode::HEAP_OUT_OF_BOUNDS,
        Trap::IntegerOverflow => TrapCode::INTEGER_OVERFLOW,
        Trap::IntegerDivisionByZero => TrapCode::INTEGER_DIVISION_BY_ZERO,
        Trap::BadConversionToInteger => TrapCode::BAD_CONVERSION_TO_INTEGER,
        other => TrapCode::unwrap_user(other as u8 + USER_TRAP_OFFSET),
    })
}

/// The modules and components that an engine has loaded, and the backtraces that are still
/// propagating through a host's nested calls.
#[derive(Default)]
pub struct FrameResolver {
    /// Keyed by the start of the code image.
    images: FxHashMap<usize, (HostedModuleId, Arc<Binary>)>,
    /// Keyed by the address of a backtrace's frames.
    propagating: FxHashMap<usize, Propagation>,
}

struct Propagation {
    frames_hash: u64,
    /// How many outer frames were still live when the backtrace was last recorded.
    live_frame_count: usize,
}

impl FrameResolver {
    pub fn add_image(&mut self, start: usize, id: HostedModuleId, binary: Arc<Binary>) {
        self.images.insert(start, (id, binary));
    }

    /// The frames of `backtrace` that are newly abandoned, given that its outermost
    /// `live_frame_count` are still live.
    ///
    /// A backtrace covers all the nested activations of a store, and an error that a host function
    /// passes on keeps its backtrace. So the host reports one backtrace at each level of nesting.
    pub fn resolve_frames(
        &mut self,
        backtrace: &WasmBacktrace,
        live_frame_count: usize,
        cause: StopCause,
    ) -> Vec<AbandonedFrame> {
        let frames = backtrace.frames();
        let offsets: Vec<_> = frames.iter().map(FrameInfo::module_offset).collect();
        let frames_hash = FxBuildHasher.hash_one(offsets);
        let key = frames.as_ptr() as usize;
        let earlier = self.propagating.remove(&key).filter(|earlier| {
            earlier.frames_hash == frames_hash && earlier.live_frame_count > live_frame_count
        });
        if live_frame_count > 0 {
            let propagation = Propagation {
                frames_hash,
                live_frame_count,
            };
            self.propagating.insert(key, propagation);
        }
        let start = earlier.map_or(0, |earlier| {
            frames.len().saturating_sub(earlier.live_frame_count)
        });
        let end = frames.len().saturating_sub(live_frame_count);
        let abandoned = (start..end).filter_map(|index| {
            let cause = if index == 0 { cause } else { StopCause::Call };
            self.resolve_frame(&frames[index], cause)
        });
        abandoned.collect()
    }

    /// `None` for a frame of code that the plugins did not compile.
    fn resolve_frame(&self, frame: &FrameInfo, cause: StopCause) -> Option<AbandonedFrame> {
        let image_start = frame.module().image_range().start as usize;
        let (id, binary) = self.images.get(&image_start)?;
        let offset = frame.module_offset();
        let module = match &binary.modules[..] {
            [only] => only,
            // An adapter in a component has offsets into a module that Wasmtime generated.
            modules => {
                let body = binary.find_body(offset?)?;
                let is_own = offset? - frame.func_offset()? == body.range.start;
                is_own.then_some(&modules[body.module])?
            }
        };
        Some(AbandonedFrame {
            module: *id,
            function: FuncId::from_u32(module.first_function + frame.func_index()),
            srcloc: offset.map_or_else(SourceLoc::default, |offset| SourceLoc::new(offset as u32)),
            cause,
        })
    }
}

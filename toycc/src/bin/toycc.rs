//! The `toycc` command.

use toycc_hooks::CountingAllocator;

#[global_allocator]
static HEAP: CountingAllocator = CountingAllocator(std::alloc::System);

fn main() -> std::process::ExitCode {
    toycc::main(toycc_profiling::hooks())
}

//! The `dipnet` program.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    std::process::exit(dipnet_cli::main(std::env::args_os()));
}

//! The program.

fn main() {
    transship::main();
}

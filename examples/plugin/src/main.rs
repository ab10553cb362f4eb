//! All of transship's command line, with this crate's plugins.

fn main() {
    transship::main_with(transship_plugin_example::plugins());
}

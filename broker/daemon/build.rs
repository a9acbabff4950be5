//! Has the crate built again when a file is added to `web/`, all of which it holds.

fn main() {
    println!("cargo::rerun-if-changed=../../web");
}

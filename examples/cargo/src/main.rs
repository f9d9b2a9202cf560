static TINT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shaders/generic/tint.frag.spv"));

fn main() {
    println!("tint.frag: {} bytes of SPIR-V", TINT.len());
}

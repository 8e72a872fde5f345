//! Working plugins that are large, or costly to compile.

const CUSTOM_SECTION: u8 = 0;
const CORE_MODULE_SECTION: u8 = 1;

/// `plugin` with a section that makes it exactly `size` bytes. No two MiB of it are alike.
pub fn padded(plugin: &[u8], size: usize) -> Vec<u8> {
    let mut content = b"\x03pad".to_vec();
    let header = section(CUSTOM_SECTION, &content).len();
    content.extend((0..size - plugin.len() - header).map(|index| (index % 251) as u8));
    [plugin, &section(CUSTOM_SECTION, &content)].concat()
}

/// `component` with code that takes many minutes to compile, and little memory at first.
pub fn slow_to_compile(component: &[u8]) -> Vec<u8> {
    [component, &section(CORE_MODULE_SECTION, &nested_loops(80, 5_000))].concat()
}

/// `component` with 80 kB of code that takes gigabytes to compile.
pub fn greedy_to_compile(component: &[u8]) -> Vec<u8> {
    [component, &section(CORE_MODULE_SECTION, &nested_loops(5_000, 1))].concat()
}

/// A module whose functions change `depth` variables inside `depth` loops. The compiler must track each
/// variable through each loop.
fn nested_loops(depth: usize, functions: usize) -> Vec<u8> {
    let (open_loop, add_one, repeat_or_end) =
        (b"\x03\x40", b"\x41\x01\x6a", b"\x20\x00\x0d\x00\x0b");
    let mut body = [&[1], &number(depth)[..], b"\x7f", &open_loop.repeat(depth)].concat();
    for local in (0..depth).map(number) {
        body.extend([b"\x20", &local[..], add_one, b"\x21", &local[..]].concat());
    }
    body.extend(repeat_or_end.repeat(depth));
    body.push(0x0b);

    let bodies = [&number(body.len()), &body[..]].concat().repeat(functions);
    let types = section(1, b"\x01\x60\0\0");
    let declarations = section(3, &[&number(functions), &vec![0; functions][..]].concat());
    let code = section(10, &[&number(functions), &bodies[..]].concat());
    [b"\0asm\x01\0\0\0".to_vec(), types, declarations, code].concat()
}

fn section(id: u8, content: &[u8]) -> Vec<u8> {
    [&[id], &number(content.len())[..], content].concat()
}

/// LEB128, always in four bytes so that a section's header has one size.
fn number(value: usize) -> [u8; 4] {
    [0x80 | value as u8, 0x80 | (value >> 7) as u8, 0x80 | (value >> 14) as u8, (value >> 21) as u8]
}

//! SHA-256, for names and marks that must follow from their content. Many of them are stored.

/// The first `digits` hex digits of the hash of `text`, up to all 64.
pub fn short(text: &str, digits: usize) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    let nibbles = hash.as_ref().iter().flat_map(|byte| [byte >> 4, byte & 0xf]);
    nibbles.filter_map(|nibble| char::from_digit(nibble.into(), 16)).take(digits).collect()
}

/// The whole hash, written `sha256:HEX` like the digest of a plugin.
pub fn digest(text: &str) -> String {
    format!("sha256:{}", short(text, 64))
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_is_sha256() {
        let expected = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        assert_eq!(super::digest("abc"), expected);
        assert_eq!(super::short("abc", 8), "ba7816bf");
    }
}

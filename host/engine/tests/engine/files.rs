use std::{fs, os::unix::fs::symlink, path::Path};

use trimtab_engine::{
    Digest,
    files::{ByteCache, FileError, PluginFolder},
};

#[test]
fn no_path_leaves_the_plugin_folder() {
    let root = tempfile::tempdir().unwrap();
    let (inside, secret) = (root.path().join("plugins"), root.path().join("secret"));
    fs::create_dir_all(inside.join("..data")).unwrap();
    fs::write(&secret, "secret").unwrap();
    fs::write(inside.join("..data/a.wasm"), "plugin").unwrap();
    symlink("..data/a.wasm", inside.join("mounted.wasm")).unwrap();
    symlink(&secret, inside.join("absolute")).unwrap();
    symlink("..", inside.join("up")).unwrap();
    let folder = PluginFolder::new(inside.clone());

    for path in [Path::new("mounted.wasm"), &inside.join("mounted.wasm")] {
        assert_eq!(folder.read(path).unwrap(), b"plugin");
    }
    for path in [
        "../secret".as_ref(),
        "absolute".as_ref(),
        "up/secret".as_ref(),
        secret.as_path(),
        &inside.join("../secret"),
    ] {
        assert!(matches!(folder.read(path), Err(FileError::Escapes(_))), "{path:?}");
    }
    assert!(matches!(folder.read("..data".as_ref()), Err(FileError::NotRegular(_))));
}

#[test]
fn the_cache_returns_only_undamaged_bytes_and_removes_only_its_own() {
    let state = tempfile::tempdir().unwrap();
    let (cache, digest) = (ByteCache::new(state.path()), Digest::of(b"plugin"));
    let file = state.path().join(format!("plugins/{}.wasm", digest.hex()));
    cache.put(&digest, b"plugin").unwrap();
    assert_eq!(cache.get(&digest).unwrap(), b"plugin");
    fs::write(&file, "plug").unwrap();
    assert_eq!(cache.get(&digest), None);

    fs::write(file.with_file_name("mine.wasm"), "").unwrap();
    cache.retain(|_| false).unwrap();
    assert!(!file.exists() && file.with_file_name("mine.wasm").exists());
}

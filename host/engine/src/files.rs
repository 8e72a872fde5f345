//! Plugin bytes on disk: the plugin folder, and the cache under the state folder.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use cap_std::{
    ambient_authority,
    fs::{Dir, MetadataExt},
};

use crate::{Digest, MAX_PLUGIN_BYTES};

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot open the plugin folder {0:?}: {1}")]
    Folder(PathBuf, io::Error),
    #[error("{0:?} leads outside the plugin folder")]
    Escapes(PathBuf),
    #[error("{0:?} is not a regular file")]
    NotRegular(PathBuf),
    #[error("{0:?} is larger than {limit} MiB", limit = MAX_PLUGIN_BYTES >> 20)]
    TooLarge(PathBuf),
    #[error("cannot read {0:?}: {1}")]
    Read(PathBuf, io::Error),
}

/// Reads a path that a person gave on the command line, wherever it leads.
pub fn read_anywhere(path: &Path) -> Result<Vec<u8>, FileError> {
    read_bounded(path, std::fs::File::open(path))
}

fn read_bounded(path: &Path, file: io::Result<impl Read>) -> Result<Vec<u8>, FileError> {
    let mut bytes = Vec::new();
    file.and_then(|file| file.take(MAX_PLUGIN_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| FileError::Read(path.into(), error))?;
    if bytes.len() as u64 > MAX_PLUGIN_BYTES {
        return Err(FileError::TooLarge(path.into()));
    }
    Ok(bytes)
}

/// A folder that no path or symbolic link can lead out of.
///
/// It is opened anew for each use, so it may appear or be replaced while the host runs.
#[derive(Clone, Debug)]
pub struct PluginFolder(PathBuf);

/// A file's identity, size and change time. It differs whenever the content may have changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileStamp {
    identity: (u64, u64),
    length: u64,
    changed: (i64, i64),
    /// File times are coarse. A stamp taken just after a write expires, in case another followed.
    recent: bool,
}

impl PluginFolder {
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    fn open(&self) -> Result<Dir, FileError> {
        Dir::open_ambient_dir(&self.0, ambient_authority())
            .map_err(|error| FileError::Folder(self.0.clone(), error))
    }

    /// An absolute path may name a file inside the folder too.
    fn relative<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.0).unwrap_or(path)
    }

    pub fn read(&self, path: &Path) -> Result<Vec<u8>, FileError> {
        let (dir, path) = (self.open()?, self.relative(path));
        match dir.metadata(path) {
            Ok(metadata) if metadata.is_file() => read_bounded(path, dir.open(path)),
            // Opening a pipe would block.
            Ok(_) => Err(FileError::NotRegular(path.into())),
            // cap-std's own refusal has no error number; the system's has.
            Err(error)
                if error.kind() == io::ErrorKind::PermissionDenied
                    && error.raw_os_error().is_none() =>
            {
                Err(FileError::Escapes(path.into()))
            }
            Err(error) => Err(FileError::Read(path.into(), error)),
        }
    }

    /// Returns the file's stamp, or None while the file cannot be reached.
    pub fn stamp(&self, path: &Path) -> Option<FileStamp> {
        let metadata = self.open().ok()?.metadata(self.relative(path)).ok()?;
        let age = SystemTime::now().duration_since(metadata.modified().ok()?.into_std());
        Some(FileStamp {
            identity: (metadata.dev(), metadata.ino()),
            length: metadata.len(),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
            recent: age.is_ok_and(|age| age < Duration::from_secs(2)),
        })
    }
}

/// A cache of Wasm bytes by digest.
///
/// It never holds compiled code, because whoever can write to the disk could then run native code
/// in the host.
#[derive(Clone, Debug)]
pub struct ByteCache(PathBuf);

impl ByteCache {
    pub fn new(state_dir: &Path) -> Self {
        Self(state_dir.join("plugins"))
    }

    fn file_name(digest: &Digest) -> String {
        format!("{}.wasm", digest.hex())
    }

    /// Returns the cached bytes, or None if they are missing or damaged.
    pub fn get(&self, digest: &Digest) -> Option<Vec<u8>> {
        let bytes = PluginFolder(self.0.clone()).read(Self::file_name(digest).as_ref()).ok()?;
        if Digest::of(&bytes) == *digest { Some(bytes) } else { None }
    }

    pub fn put(&self, digest: &Digest, bytes: &[u8]) -> io::Result<()> {
        if self.get(digest).is_some() {
            return Ok(());
        }
        Dir::create_ambient_dir_all(&self.0, ambient_authority())?;
        // A torn write is harmless, since `get` checks the digest.
        Dir::open_ambient_dir(&self.0, ambient_authority())?.write(Self::file_name(digest), bytes)
    }

    /// Removes the cached plugins that `keep` refuses, and nothing else.
    pub fn retain(&self, keep: impl Fn(&Digest) -> bool) -> io::Result<()> {
        let dir = match Dir::open_ambient_dir(&self.0, ambient_authority()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            other => other?,
        };
        for entry in dir.entries()? {
            let entry = entry?;
            let name = entry.file_name();
            let hex = name.to_str().and_then(|name| name.strip_suffix(".wasm"));
            let digest = hex.and_then(|hex| format!("sha256:{hex}").parse().ok());
            if digest.is_some_and(|digest| !keep(&digest)) {
                entry.remove_file()?;
            }
        }
        Ok(())
    }
}

//! The key that secrets are stored under, and its file: one line of base64.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{Aead, Generate, KeyInit, Nonce, Payload};
use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::NamedTempFile;
use zeroize::Zeroizing;

/// The first byte of a sealed value. The nonce, the ciphertext and the tag follow.
const FORMAT: u8 = 1;
const KEY_LEN: usize = 32;
const NONCE_LEN: usize = 12;
const MAX_FILE_LEN: usize = 128;

/// The cipher wipes its key when dropped. The box keeps moves from leaving copies behind.
pub struct Key(Box<Aes256Gcm>);

impl Key {
    /// Fails with `NotFound` if the file is missing, and with `InvalidData` if it holds no key.
    pub fn read(path: &Path) -> io::Result<Key> {
        // With room to spare, since growing would leave a copy unwiped.
        let mut text = Zeroizing::new(Vec::with_capacity(2 * MAX_FILE_LEN));
        File::open(path)?.take(MAX_FILE_LEN as u64).read_to_end(&mut text)?;
        let bytes = BASE64_STANDARD.decode(text.trim_ascii()).ok().map(Zeroizing::new);
        let cipher = bytes.and_then(|bytes| Aes256Gcm::new_from_slice(&bytes).ok());
        let malformed = || io::Error::new(ErrorKind::InvalidData, "the file does not hold a 256-bit key in base64");
        Ok(Key(Box::new(cipher.ok_or_else(malformed)?)))
    }

    /// Makes the file unless it exists, and returns the key that it then holds.
    pub fn create(path: &Path) -> io::Result<Key> {
        let bytes = Zeroizing::new(<[u8; KEY_LEN]>::try_generate().map_err(io::Error::other)?);
        let text = Zeroizing::new(BASE64_STANDARD.encode(bytes.as_slice()));
        let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));

        // The draft has mode 0600, and gets its name only once it is whole.
        let mut draft = NamedTempFile::with_prefix_in(".asql-key-", directory)?;
        writeln!(draft, "{}", text.as_str())?;
        draft.as_file().sync_all()?;
        if let Err(refusal) = draft.persist_noclobber(path)
            && refusal.error.kind() != ErrorKind::AlreadyExists
        {
            return Err(refusal.error);
        }
        // The loser of a race too, as it may commit a secret before the winner gets here.
        File::open(directory)?.sync_all()?;
        Key::read(path)
    }

    /// Encrypts a value so that it opens only under this name.
    pub fn seal(&self, name: &str, value: &[u8]) -> Vec<u8> {
        let nonce = Nonce::<Aes256Gcm>::generate();
        let payload = Payload { msg: value, aad: &binding(name) };
        let ciphertext = self.0.encrypt(&nonce, payload).expect("a value is shorter than 64 GiB");
        [&[FORMAT], nonce.as_slice(), &ciphertext].concat()
    }

    /// `None` if the value was altered, or sealed under another key or name.
    pub fn open(&self, name: &str, sealed: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
        let (nonce, ciphertext) = sealed.strip_prefix(&[FORMAT])?.split_first_chunk::<NONCE_LEN>()?;
        self.0.decrypt(nonce.into(), Payload { msg: ciphertext, aad: &binding(name) }).ok().map(Zeroizing::new)
    }
}

fn binding(name: &str) -> Vec<u8> {
    [&[FORMAT], name.as_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::{fs, thread};

    use super::*;

    #[test]
    fn a_value_opens_only_unaltered_and_under_its_key_and_name() {
        let dir = tempfile::tempdir().unwrap();
        let [key, other] = ["a", "b"].map(|file| Key::create(&dir.path().join(file)).unwrap());
        let sealed = key.seal("name", b"value");
        assert_eq!(*key.open("name", &sealed).unwrap(), b"value");
        assert_ne!(sealed, key.seal("name", b"value"));
        assert!(key.open("other", &sealed).is_none());
        assert!(other.open("name", &sealed).is_none());
        for at in 0..sealed.len() {
            let mut altered = sealed.clone();
            altered[at] ^= 1;
            assert!(key.open("name", &altered).is_none());
            assert!(key.open("name", &sealed[..at]).is_none());
        }
    }

    #[test]
    fn racers_share_one_private_file() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("key");
        let sealed = thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(|| Key::create(&path).unwrap().seal("n", b"v"))).map(|t| t.join().unwrap())
        });
        let key = Key::read(&path).unwrap();
        assert!(sealed.iter().all(|value| key.open("n", value).is_some()));
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
    }

    #[test]
    fn a_malformed_file_is_reported_and_kept() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("key");
        assert_eq!(Key::read(&path).err().unwrap().kind(), ErrorKind::NotFound);
        for text in ["", "c2hvcnQ=", "not base64"] {
            fs::write(&path, text).unwrap();
            assert_eq!(Key::create(&path).err().unwrap().kind(), ErrorKind::InvalidData);
            assert_eq!(fs::read_to_string(&path).unwrap(), text);
        }
    }
}

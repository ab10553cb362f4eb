//! The few calls to the system's GSSAPI library that Kerberos needs. It is loaded on first use.

#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::io;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;
use std::time::Duration;

type Handle = *mut c_void;
type Status = u32;

#[cfg(target_os = "linux")]
const LIBRARY: &str = "libgssapi_krb5.so.2";
#[cfg(target_os = "macos")]
const LIBRARY: &str = "libgssapi_krb5.dylib";
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
const LIBRARY: &str = "gssapi64.dll";

const ERRORS: Status = 0xffff_0000;
const CREDENTIALS_EXPIRED: Status = 11 << 16;
const CONTINUE_NEEDED: Status = 1;
const INITIATE: c_int = 1;
/// Mutual authentication, sequence checks, confidentiality and integrity.
const FLAGS: u32 = 2 | 8 | 16 | 32;
/// 1.2.840.113554.1.2.2, and below it the kind of name that a principal is.
const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
const PRINCIPAL: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";

/// Bytes that are ours if they go in, and the library's if they come out.
#[repr(C)]
struct Buffer(usize, *const u8);

#[repr(C)]
struct Oid(u32, *const u8);

#[repr(C)]
struct OidSet(usize, *const Oid);

#[repr(C)]
struct Store(u32, *const [*const c_char; 2]);

static LOADED: LazyLock<Result<libloading::Library, String>> = LazyLock::new(|| {
    // SAFETY: the library's initialisers only set up its own state.
    unsafe { libloading::Library::new(LIBRARY) }
        .map_err(|_| format!("{LIBRARY} is missing; install MIT Kerberos's libraries"))
});

/// Calls a function of RFC 2744, whose first argument is always the minor status. Gives both statuses.
macro_rules! call {
    ($name:literal, $($value:expr => $kind:ty),*) => {{
        let mut minor: Status = 0;
        // SAFETY: each use spells out the function's C signature, and its pointers outlive the call.
        LOADED.as_ref().map_err(|missing| io::Error::other(missing.clone())).and_then(|library| unsafe {
            let function = library.get::<unsafe extern "C" fn(*mut Status, $($kind),*) -> Status>($name);
            let major = function.map_err(io::Error::other)?(&mut minor, $($value),*);
            Ok((major, minor))
        })
    }};
}

impl Buffer {
    fn of(bytes: &[u8]) -> Self {
        Self(bytes.len(), bytes.as_ptr())
    }

    fn empty() -> Self {
        Self(0, null())
    }

    /// Copies what the library gave, and hands it back.
    fn take(mut self) -> Vec<u8> {
        // SAFETY: the library has set both the pointer and the length.
        let bytes =
            if self.1.is_null() { Vec::new() } else { unsafe { std::slice::from_raw_parts(self.1, self.0) }.to_vec() };
        let _ = call!("gss_release_buffer", &mut self => *mut Buffer);
        bytes
    }
}

impl Oid {
    fn of(bytes: &'static [u8]) -> Self {
        Self(bytes.len() as u32, bytes.as_ptr())
    }
}

fn checked(outcome: io::Result<(Status, Status)>) -> io::Result<Status> {
    let (major, minor) = outcome?;
    if major & ERRORS == 0 {
        return Ok(major);
    }
    // Its minor status says "Success".
    if major & ERRORS == CREDENTIALS_EXPIRED {
        return Err(io::Error::other("the ticket has expired"));
    }
    let ((code, kind), mut text, mut more) = (if minor == 0 { (major, 1) } else { (minor, 2) }, Buffer::empty(), 0);
    call!("gss_display_status", code => Status, kind => c_int, null() => *const Oid, &mut more => *mut u32, &mut text => *mut Buffer)?;
    Err(io::Error::other(String::from_utf8_lossy(&text.take()).into_owned()))
}

struct Name(Handle);

impl Name {
    fn of(principal: &str) -> io::Result<Self> {
        let (text, kind, mut name) = (Buffer::of(principal.as_bytes()), Oid::of(PRINCIPAL), Self(null_mut()));
        checked(call!("gss_import_name", &text => *const Buffer, &kind => *const Oid, &mut name.0 => *mut Handle))?;
        Ok(name)
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        let _ = call!("gss_release_name", &mut self.0 => *mut Handle);
    }
}

pub struct Credential(Handle);

impl Credential {
    /// With a keytab, the library gets a new ticket whenever the one in the cache is half spent.
    pub fn acquire(principal: Option<&str>, keytab: Option<&str>, cache: Option<&str>) -> io::Result<Self> {
        let name = principal.map_or(Ok(Name(null_mut())), Name::of)?;
        let given =
            [(c"client_keytab", keytab), (c"ccache", cache)].into_iter().filter_map(|(key, value)| Some((key, value?)));
        let given = given.map(|(key, value)| Ok((key, CString::new(value)?))).collect::<io::Result<Vec<_>>>()?;
        let pairs: Vec<_> = given.iter().map(|(key, value)| [key.as_ptr(), value.as_ptr()]).collect();
        let (store, mechanism) = (Store(pairs.len() as u32, pairs.as_ptr()), Oid::of(KERBEROS));
        let (store, mechanisms) = (if pairs.is_empty() { null() } else { &raw const store }, OidSet(1, &mechanism));
        let mut credential = Self(null_mut());
        checked(call!(
            "gss_acquire_cred_from", name.0 => Handle, u32::MAX => u32, &mechanisms => *const OidSet, INITIATE => c_int,
            store => *const Store, &mut credential.0 => *mut Handle, null_mut() => Handle, null_mut() => *mut u32
        ))?;
        Ok(credential)
    }

    /// Whose it is, and how long its ticket will last.
    pub fn inquire(&self) -> io::Result<(String, Duration)> {
        let (mut name, mut seconds, mut text) = (Name(null_mut()), 0, Buffer::empty());
        checked(call!(
            "gss_inquire_cred", self.0 => Handle, &mut name.0 => *mut Handle, &mut seconds => *mut u32,
            null_mut() => *mut c_int, null_mut() => Handle
        ))?;
        checked(call!("gss_display_name", name.0 => Handle, &mut text => *mut Buffer, null_mut() => Handle))?;
        Ok((String::from_utf8_lossy(&text.take()).into_owned(), Duration::from_secs(seconds.into())))
    }
}

impl Drop for Credential {
    fn drop(&mut self) {
        let _ = call!("gss_release_cred", &mut self.0 => *mut Handle);
    }
}

/// A conversation with one service.
pub struct Session {
    context: Handle,
    service: Name,
    credential: Credential,
}

impl Session {
    pub fn new(credential: Credential, service: &str) -> io::Result<Self> {
        Ok(Self { context: null_mut(), service: Name::of(service)?, credential })
    }

    /// Answers the service's token, which at first is empty. Says whether each side now knows the other.
    pub fn step(&mut self, token: &[u8]) -> io::Result<(Vec<u8>, bool)> {
        let (token, mechanism, mut answer) = (Buffer::of(token), Oid::of(KERBEROS), Buffer::empty());
        let outcome = checked(call!(
            "gss_init_sec_context", self.credential.0 => Handle, &mut self.context => *mut Handle, self.service.0 => Handle,
            &mechanism => *const Oid, FLAGS => u32, 0 => u32, null_mut() => Handle, &token => *const Buffer,
            null_mut() => Handle, &mut answer => *mut Buffer, null_mut() => *mut u32, null_mut() => *mut u32
        ));
        Ok((answer.take(), outcome? & CONTINUE_NEEDED == 0))
    }

    pub fn wrap(&mut self, bytes: &[u8], encrypts: bool) -> io::Result<Vec<u8>> {
        let (bytes, mut wrapped, mut is_encrypted) = (Buffer::of(bytes), Buffer::empty(), 0);
        checked(call!(
            "gss_wrap", self.context => Handle, encrypts.into() => c_int, 0 => u32, &bytes => *const Buffer,
            &mut is_encrypted => *mut c_int, &mut wrapped => *mut Buffer
        ))?;
        as_agreed(wrapped, encrypts, is_encrypted)
    }

    pub fn open(&mut self, wrapped: &[u8], encrypts: bool) -> io::Result<Vec<u8>> {
        let (wrapped, mut bytes, mut is_encrypted) = (Buffer::of(wrapped), Buffer::empty(), 0);
        checked(call!(
            "gss_unwrap", self.context => Handle, &wrapped => *const Buffer, &mut bytes => *mut Buffer,
            &mut is_encrypted => *mut c_int, null_mut() => *mut u32
        ))?;
        as_agreed(bytes, encrypts, is_encrypted)
    }
}

fn as_agreed(message: Buffer, encrypts: bool, is_encrypted: c_int) -> io::Result<Vec<u8>> {
    let message = Some(message.take()).filter(|_| !encrypts || is_encrypted != 0);
    message.ok_or_else(|| io::Error::other("a message was not encrypted as agreed"))
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = call!("gss_delete_sec_context", &mut self.context => *mut Handle, null_mut() => *mut Buffer);
    }
}

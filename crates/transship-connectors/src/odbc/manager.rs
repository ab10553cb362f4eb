//! The driver manager's C interface, loaded on first need. Nothing outside this file is unsafe.
//!
//! Every call passes a live handle, and buffers with their true lengths. A buffer that is bound to a statement belongs
//! to that statement, is never resized, and is dropped after the handle is freed.

#![allow(unsafe_code)]

use std::ffi::c_void;
use std::ptr::{null, null_mut, without_provenance_mut};
use std::sync::OnceLock;

use libloading::Library;
use transship_core::{Error, Result};

type Handle = *mut c_void;
type Text = *const u8;

/// Names another library than the system's own.
const VARIABLE: &str = "TRANSSHIP_ODBC_LIBRARY";
const LIBRARY: &str = match std::env::consts::OS.as_bytes() {
    b"windows" => "odbc32.dll",
    b"macos" => "libodbc.2.dylib",
    _ => "libodbc.so.2",
};

const ENVIRONMENT: i16 = 1;
const CONNECTION: i16 = 2;
const STATEMENT: i16 = 3;
const NO_DATA: i16 = 100;
/// In the place of a length.
const ENDS_AT_ZERO: i16 = -3;
const NULL_DATA: isize = -1;
const ROW_ERROR: u16 = 5;
const VARCHAR: i16 = 12;
const WIDE_VARCHAR: i16 = -9;
const BLOCK_BYTES: usize = 2 << 20;
const CHUNK_BYTES: usize = 32 << 10;

/// Each function in `texts` comes in a narrow and a wide form, in that order.
macro_rules! functions {
    (plain { $($plain:ident($($a:ty),*);)* } texts { $($text:ident($($b:ty),*);)* }) => {
        #[allow(non_snake_case, clippy::type_complexity)]
        struct Manager {
            $($plain: unsafe extern "system" fn($($a),*) -> i16,)*
            $($text: [unsafe extern "system" fn($($b),*) -> i16; 2],)*
            _library: Library,
        }

        fn load(name: &str) -> Result<Manager, libloading::Error> {
            // SAFETY: the library is an ODBC driver manager, whose functions have these signatures. It is never unloaded.
            unsafe {
                let library = Library::new(name)?;
                Ok(Manager {
                    $($plain: *library.get(stringify!($plain))?,)*
                    $($text: [*library.get(stringify!($text))?, *library.get(concat!(stringify!($text), "W"))?],)*
                    _library: library,
                })
            }
        }
    };
}

functions! {
    plain {
        SQLAllocHandle(i16, Handle, *mut Handle);
        SQLFreeHandle(i16, Handle);
        SQLSetEnvAttr(Handle, i32, *mut c_void, i32);
        SQLDisconnect(Handle);
        SQLEndTran(i16, Handle, i16);
        SQLExecute(Handle);
        SQLFetch(Handle);
        SQLNumResultCols(Handle, *mut i16);
        SQLBindCol(Handle, u16, i16, *mut u8, isize, *mut isize);
        SQLBindParameter(Handle, u16, i16, i16, i16, usize, i16, *const u8, isize, *const isize);
        SQLGetData(Handle, u16, i16, *mut u8, isize, *mut isize);
    }
    texts {
        SQLDriverConnect(Handle, Handle, Text, i16, *mut u8, i16, *mut i16, u16);
        SQLSetConnectAttr(Handle, i32, *mut c_void, i32);
        SQLSetStmtAttr(Handle, i32, *mut c_void, i32);
        SQLGetInfo(Handle, u16, *mut u8, i16, *mut i16);
        SQLGetDiagRec(i16, Handle, i16, *mut u8, *mut i32, *mut u8, i16, *mut i16);
        SQLPrepare(Handle, Text, i32);
        SQLDescribeCol(Handle, u16, *mut u8, i16, *mut i16, *mut i16, *mut usize, *mut i16, *mut i16);
        SQLColAttribute(Handle, u16, u16, *mut u8, i16, *mut i16, *mut isize);
        SQLTables(Handle, Text, i16, Text, i16, Text, i16, Text, i16);
        SQLPrimaryKeys(Handle, Text, i16, Text, i16, Text, i16);
        SQLForeignKeys(Handle, Text, i16, Text, i16, Text, i16, Text, i16, Text, i16, Text, i16);
    }
}

fn manager() -> Result<&'static Manager> {
    static MANAGER: OnceLock<Result<Manager>> = OnceLock::new();
    let open = || {
        let name = std::env::var(VARIABLE).unwrap_or_else(|_| LIBRARY.to_owned());
        load(&name).map_err(|_| {
            Error::usage(format!("ODBC needs a driver manager, and {name} cannot be loaded"))
                .hint("install unixODBC (`apt install unixodbc`, `dnf install unixODBC` or `brew install unixodbc`) and the database's driver")
                .hint(format!("if it is in an unusual place, put its path in {VARIABLE}"))
        })
    };
    MANAGER.get_or_init(open).as_ref().map_err(Error::clone)
}

/// How a value is fetched. Each is ODBC's number for that C type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Narrow = 1,
    Wide = -8,
    Bytes = -2,
    Double = 8,
}

impl Form {
    /// The length of the zero that ends a value.
    fn ending(self) -> usize {
        match self {
            Self::Narrow => 1,
            Self::Wide => 2,
            Self::Bytes | Self::Double => 0,
        }
    }
}

pub fn wide_units(bytes: &[u8]) -> impl Iterator<Item = u16> {
    bytes.as_chunks().0.iter().map(|pair| u16::from_ne_bytes(*pair))
}

/// A handle, which is freed when this is dropped.
struct Owned {
    manager: &'static Manager,
    kind: i16,
    handle: Handle,
    is_wide: bool,
}

// SAFETY: ODBC lets any thread use a handle, and this type is not `Sync`, so only one does at a time.
unsafe impl Send for Owned {}

impl Drop for Owned {
    fn drop(&mut self) {
        unsafe { (self.manager.SQLFreeHandle)(self.kind, self.handle) };
    }
}

impl Owned {
    fn new(kind: i16, parent: Option<&Self>, is_wide: bool) -> Result<Self> {
        let (manager, mut handle) = (manager()?, null_mut());
        let outcome =
            unsafe { (manager.SQLAllocHandle)(kind, parent.map_or(null_mut(), |own| own.handle), &mut handle) };
        match (outcome, parent) {
            (0 | 1, _) => Ok(Self { manager, kind, handle, is_wide }),
            (_, Some(parent)) => Err(parent.diagnosis()),
            (_, None) => Err(Error::system("the ODBC driver manager does not start")),
        }
    }

    fn pick<F: Copy>(&self, forms: [F; 2]) -> F {
        forms[usize::from(self.is_wide)]
    }

    /// With a zero at its end.
    fn encode(&self, text: &str) -> Vec<u8> {
        match self.is_wide {
            true => text.encode_utf16().chain([0]).flat_map(u16::to_ne_bytes).collect(),
            false => text.bytes().chain([0]).collect(),
        }
    }

    /// What `call` puts in a buffer. The room that it is told of holds whether it counts bytes or characters.
    fn text(&self, call: impl FnOnce(*mut u8, i16) -> i16) -> (i16, String) {
        const ROOM: i16 = 2048;
        let mut buffer = vec![0; 2 * ROOM as usize + 2];
        let outcome = call(buffer.as_mut_ptr(), ROOM);
        let text = match self.is_wide {
            true => String::from_utf16_lossy(&Vec::from_iter(wide_units(&buffer).take_while(|unit| *unit != 0))),
            false => String::from_utf8_lossy(buffer.split(|byte| *byte == 0).next().unwrap_or_default()).into_owned(),
        };
        (outcome, text)
    }

    /// The first message, after its SQLSTATE in brackets.
    fn diagnosis(&self) -> Error {
        let (get, mut message) = (self.pick(self.manager.SQLGetDiagRec), String::new());
        let (_, state) = self.text(|state, _| {
            let found =
                self.text(|text, room| unsafe { get(self.kind, self.handle, 1, state, &mut 0, text, room, &mut 0) });
            message = found.1;
            found.0
        });
        Error::system(format!("ODBC: [{state}] {}", message.split_whitespace().collect::<Vec<_>>().join(" ")))
    }

    /// False if there is no more data.
    fn check(&self, outcome: i16) -> Result<bool> {
        if matches!(outcome, 0 | 1 | NO_DATA) { Ok(outcome != NO_DATA) } else { Err(self.diagnosis()) }
    }
}

#[derive(Clone, Copy)]
pub enum Info {
    DriverName = 6,
    SystemName = 17,
    Quote = 29,
    User = 47,
}

#[derive(Clone, Copy)]
pub enum Setting {
    Autocommit = 102,
    LoginSeconds = 103,
    Isolation = 108,
}

pub struct Link {
    connection: Owned,
    _environment: Owned,
}

impl Drop for Link {
    fn drop(&mut self) {
        const ROLLBACK: i16 = 1;
        let Owned { manager, handle, .. } = self.connection;
        unsafe {
            (manager.SQLEndTran)(CONNECTION, handle, ROLLBACK);
            (manager.SQLDisconnect)(handle);
        }
    }
}

impl Link {
    /// All its text is then in UTF-16, or else in UTF-8.
    pub fn connect(attributes: &str, is_wide: bool) -> Result<Self> {
        const VERSION: i32 = 200;
        let environment = Owned::new(ENVIRONMENT, None, is_wide)?;
        let manager = environment.manager;
        environment
            .check(unsafe { (manager.SQLSetEnvAttr)(environment.handle, VERSION, without_provenance_mut(3), 0) })?;
        let link = Self { connection: Owned::new(CONNECTION, Some(&environment), is_wide)?, _environment: environment };
        link.set(Setting::LoginSeconds, 20)?;
        let own = &link.connection;
        let (connect, text) = (own.pick(manager.SQLDriverConnect), own.encode(attributes));
        let connected = own.text(|completed, room| unsafe {
            connect(own.handle, null_mut(), text.as_ptr(), ENDS_AT_ZERO, completed, room, &mut 0, 0)
        });
        own.check(connected.0).map(|_| link)
    }

    pub fn text_form(&self) -> Form {
        self.connection.pick([Form::Narrow, Form::Wide])
    }

    pub fn set(&self, setting: Setting, value: usize) -> Result<()> {
        let own = &self.connection;
        let set = own.pick(own.manager.SQLSetConnectAttr);
        own.check(unsafe { set(own.handle, setting as i32, without_provenance_mut(value), 0) }).map(drop)
    }

    /// Empty if the driver does not say.
    pub fn info(&self, info: Info) -> String {
        let own = &self.connection;
        own.text(|text, room| unsafe { own.pick(own.manager.SQLGetInfo)(own.handle, info as u16, text, room, &mut 0) })
            .1
    }

    fn statement(&self) -> Result<Statement<'_>> {
        let own = Owned::new(STATEMENT, Some(&self.connection), self.connection.is_wide)?;
        Ok(Statement { own, link: self, buffers: Vec::new(), progress: Vec::new(), states: Vec::new() })
    }

    /// `limit` is a wish, which a driver may ignore.
    pub fn prepare(&self, text: &str, values: &[String], limit: Option<u64>) -> Result<Statement<'_>> {
        const MOST_ROWS: i32 = 1;
        let mut statement = self.statement()?;
        limit.inspect(|rows| _ = statement.set(MOST_ROWS, without_provenance_mut(*rows as usize)));
        let (own, form) = (&statement.own, self.text_form());
        let (prepare, text) = (own.pick(own.manager.SQLPrepare), own.encode(text));
        own.check(unsafe { prepare(own.handle, text.as_ptr(), ENDS_AT_ZERO.into()) })?;
        let bound = |value: &String| Buffer { bytes: own.encode(value), lengths: vec![ENDS_AT_ZERO.into()] };
        statement.buffers = values.iter().map(bound).collect();
        for (number, Buffer { bytes, lengths }) in (1..).zip(&statement.buffers) {
            let (bind, kind, room) = (own.manager.SQLBindParameter, own.pick([VARCHAR, WIDE_VARCHAR]), bytes.len());
            own.check(unsafe {
                bind(own.handle, number, 1, form as i16, kind, room, 0, bytes.as_ptr(), room as isize, lengths.as_ptr())
            })?;
        }
        Ok(statement)
    }

    /// The result of a catalog function. For [`Listing::Tables`] the names are LIKE patterns. An empty one is any.
    pub fn list(&self, listing: Listing, schema: &str, table: &str) -> Result<Statement<'_>> {
        let statement = self.statement()?;
        let (own, names) =
            (&statement.own, [schema, table].map(|name| (!name.is_empty()).then(|| self.connection.encode(name))));
        let [(schema, a), (table, b)] =
            [&names[0], &names[1]].map(|name| name.as_ref().map_or((null(), 0), |name| (name.as_ptr(), ENDS_AT_ZERO)));
        let (manager, handle, none) = (own.manager, own.handle, null());
        own.check(unsafe {
            match listing {
                Listing::Tables => own.pick(manager.SQLTables)(handle, none, 0, schema, a, table, b, none, 0),
                Listing::PrimaryKey => own.pick(manager.SQLPrimaryKeys)(handle, none, 0, schema, a, table, b),
                Listing::ForeignKeys => {
                    own.pick(manager.SQLForeignKeys)(handle, none, 0, none, 0, none, 0, none, 0, schema, a, table, b)
                }
            }
        })?;
        Ok(statement)
    }
}

#[derive(Clone, Copy)]
pub enum Listing {
    Tables,
    PrimaryKey,
    ForeignKeys,
}

#[derive(Default)]
pub struct Described {
    pub name: String,
    /// ODBC's number for the type, and the database's name for it.
    pub kind: i16,
    pub type_name: String,
    pub size: usize,
    pub scale: i16,
    pub is_unsigned: bool,
    pub not_null: bool,
}

struct Buffer {
    bytes: Vec<u8>,
    lengths: Vec<isize>,
}

/// Takes a column's number and its value, and says whether to go on.
pub type Visit<'a> = &'a mut dyn FnMut(usize, Option<&[u8]>) -> Result<bool>;

pub struct Statement<'a> {
    /// First, so that it is freed before the buffers.
    own: Owned,
    pub link: &'a Link,
    buffers: Vec<Buffer>,
    /// How many rows the last fetch gave, and how each fared.
    progress: Vec<usize>,
    states: Vec<u16>,
}

impl Statement<'_> {
    fn set(&self, attribute: i32, value: *mut c_void) -> Result<bool> {
        let own = &self.own;
        own.check(unsafe { own.pick(own.manager.SQLSetStmtAttr)(own.handle, attribute, value, 0) })
    }

    pub fn execute(self) -> Result<Self> {
        self.own.check(unsafe { (self.own.manager.SQLExecute)(self.own.handle) }).map(|_| self)
    }

    pub fn width(&self) -> Result<u16> {
        let (own, mut count) = (&self.own, 0);
        own.check(unsafe { (own.manager.SQLNumResultCols)(own.handle, &mut count) }).map(|_| count.unsigned_abs())
    }

    pub fn columns(&self) -> Result<Vec<Described>> {
        const UNSIGNED: u16 = 8;
        const TYPE_NAME: u16 = 14;
        let own = &self.own;
        let (describe, attribute) = (own.pick(own.manager.SQLDescribeCol), own.pick(own.manager.SQLColAttribute));
        let column = |number| {
            let (mut kind, mut size, mut scale, mut nullable, mut unsigned) = (0, 0, 0, 1, 0);
            let (outcome, name) = own.text(|name, room| unsafe {
                describe(own.handle, number, name, room, &mut 0, &mut kind, &mut size, &mut scale, &mut nullable)
            });
            own.check(outcome)?;
            let (_, type_name) =
                own.text(|name, room| unsafe { attribute(own.handle, number, TYPE_NAME, name, room, &mut 0, &mut 0) });
            own.text(|unused, room| unsafe {
                attribute(own.handle, number, UNSIGNED, unused, room, &mut 0, &mut unsigned)
            });
            Ok(Described { name, kind, type_name, size, scale, is_unsigned: unsigned == 1, not_null: nullable == 0 })
        };
        (1..=self.width()?).map(column).collect()
    }

    fn fetch(&self) -> Result<bool> {
        self.own.check(unsafe { (self.own.manager.SQLFetch)(self.own.handle) })
    }

    /// Fetches many rows at a time, each column with room for so many bytes. A longer value is a surprise.
    pub fn fetch_blocks(mut self, columns: &[(Form, usize)], visit: Visit) -> Result<()> {
        const STATES: i32 = 25;
        const FETCHED: i32 = 26;
        const BLOCK_ROWS: i32 = 27;
        // Values of a fixed size follow each other closely, whatever room they are said to have.
        let stride =
            |form: Form, room: usize| if form == Form::Double { 8 } else { (room + form.ending()).next_multiple_of(8) };
        let columns: Vec<_> = columns.iter().map(|&(form, room)| (form, stride(form, room))).collect();
        let rows = (BLOCK_BYTES / columns.iter().map(|(_, room)| room + 8).sum::<usize>().max(1)).clamp(1, 2000);
        // A driver without blocks gives one row at a time.
        let _ = self.set(BLOCK_ROWS, without_provenance_mut(rows));
        (self.progress, self.states) = (vec![0], vec![0; rows]);
        let (progress, states, first) = (self.progress.as_mut_ptr(), self.states.as_mut_ptr(), self.buffers.len());
        self.set(FETCHED, progress.cast())?;
        self.set(STATES, states.cast())?;
        self.buffers
            .extend(columns.iter().map(|(_, room)| Buffer { bytes: vec![0; rows * room], lengths: vec![0; rows] }));
        for ((number, (form, room)), Buffer { bytes, lengths }) in (1..).zip(&columns).zip(&mut self.buffers[first..]) {
            let (own, bytes, lengths) = (&self.own, bytes.as_mut_ptr(), lengths.as_mut_ptr());
            own.check(unsafe {
                (own.manager.SQLBindCol)(own.handle, number, *form as i16, bytes, *room as isize, lengths)
            })?;
        }
        while self.fetch()? {
            for row in 0..self.progress[0].min(rows) {
                if self.states[row] == ROW_ERROR {
                    return Err(self.own.diagnosis());
                }
                for (index, ((form, room), buffer)) in columns.iter().zip(&self.buffers[first..]).enumerate() {
                    let value = match usize::try_from(buffer.lengths[row]) {
                        _ if buffer.lengths[row] == NULL_DATA => None,
                        _ if *form == Form::Double => Some(&buffer.bytes[row * room..][..8]),
                        Ok(length) if length + form.ending() <= *room => Some(&buffer.bytes[row * room..][..length]),
                        _ => return Err(Error::surprise()),
                    };
                    if !visit(index, value)? {
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }

    /// Reads a value of any length, piece by piece. False for a null.
    fn value(&self, number: u16, form: Form, chunk: &mut [u8], value: &mut Vec<u8>) -> Result<bool> {
        let (own, full) = (&self.own, chunk.len() - form.ending());
        value.clear();
        loop {
            let (mut length, room) = (0, chunk.len() as isize);
            let outcome = unsafe {
                (own.manager.SQLGetData)(own.handle, number, form as i16, chunk.as_mut_ptr(), room, &mut length)
            };
            if !own.check(outcome)? || length == NULL_DATA {
                return Ok(length != NULL_DATA);
            }
            let last =
                if form == Form::Double { Some(8) } else { usize::try_from(length).ok().filter(|left| *left <= full) };
            value.extend_from_slice(&chunk[..last.unwrap_or(full)]);
            if last.is_some() {
                return Ok(true);
            }
        }
    }

    /// Fetches one row at a time, with values of any length.
    pub fn fetch_singly(self, forms: &[Form], visit: Visit) -> Result<()> {
        let (mut chunk, mut value) = (vec![0; CHUNK_BYTES], Vec::new());
        while self.fetch()? {
            for (number, form) in (1..).zip(forms) {
                let is_there = self.value(number, *form, &mut chunk, &mut value)?;
                if !visit(usize::from(number) - 1, is_there.then_some(&value))? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

//! Connection settings, from the URL and then the `MYSQL_*` variables.

use std::path::PathBuf;

use mysql_async::{ClientIdentity, OptsBuilder, SslOpts};
use transship_core::{Error, Result, names};

use crate::Connection;
use crate::postgres::tls::certificates;
use crate::sql::address::Address;

const EXAMPLE: &str = "mysql://user@host:3306/database";
/// Text always travels as UTF-8, so `charset` changes nothing.
const SETTINGS: [&str; 8] = ["ssl-mode", "ssl-ca", "ssl-cert", "ssl-key", "socket", "user", "password", "charset"];
const MODES: [&str; 5] = ["disabled", "preferred", "required", "verify_ca", "verify_identity"];
/// The protocol's limit. The server's own is about what it is sent.
const LONGEST_PACKET: usize = 1 << 30;

pub struct Settings {
    pub options: OptsBuilder,
    /// Whether a server without TLS is used without.
    pub may_be_plain: bool,
    /// Empty if the URL names none.
    pub database: String,
    /// The URL without its password.
    pub label: String,
}

/// PostgreSQL's names for the modes are taken too.
fn mode(address: &Address) -> Result<&'static str> {
    let unsaid = if address.get("ssl-ca").is_some() { "verify_identity" } else { "preferred" };
    let written =
        address.get("ssl-mode").unwrap_or(unsaid).to_lowercase().replace('-', "_").replace("full", "identity");
    let is_meant = |mode: &&str| {
        *mode == written || (written.len() >= 6 && !written.starts_with('v') && mode.starts_with(&written))
    };
    let unknown = || Error::usage("ssl-mode has a value that is not known").hint(names::suggest(&written, &MODES));
    MODES.into_iter().find(is_meant).ok_or_else(unknown)
}

fn tls(address: &Address, mode: &str) -> Result<SslOpts> {
    let file = |key| address.get(key).map(PathBuf::from);
    let authorities = file("ssl-ca").map(|path| certificates(&path)).transpose()?;
    let is_checked = mode.starts_with("verify") || authorities.is_some();
    let identity = file("ssl-cert").map(|chain| {
        let key = file("ssl-key").unwrap_or(chain.clone());
        ClientIdentity::new(chain.into(), key.into())
    });
    Ok(SslOpts::default()
        .with_danger_accept_invalid_certs(!is_checked)
        .with_disable_built_in_roots(authorities.is_some())
        .with_root_certs(authorities.iter().flatten().map(|root| root.to_vec().into()).collect())
        .with_client_identity(identity))
}

impl Settings {
    pub fn new(connection: &Connection) -> Result<Self> {
        let address = Address::of(connection, "MySQL", &SETTINGS)?;
        let or_variable = |given: &str, name: &str| match given {
            "" => std::env::var(name).ok().filter(|value| !value.is_empty()),
            given => Some(given.to_owned()),
        };
        let ((host, port), mode, socket) = (address.server(EXAMPLE)?, mode(&address)?, address.get("socket"));
        let host = or_variable(host, "MYSQL_HOST").unwrap_or_else(|| "localhost".to_owned());
        let port = port.or_else(|| or_variable("", "MYSQL_TCP_PORT")?.parse().ok()).unwrap_or(3306);
        let user = or_variable(address.get("user").unwrap_or(&address.user), "USER").unwrap_or_default();
        let server = socket.map_or_else(|| format!("{host}:{port}"), |path| format!("({path})"));
        let label = format!("mysql://{user}@{server}/{}", address.database);
        // No handler for LOAD DATA LOCAL is ever set, so a server that asks for a file gets none.
        let options = OptsBuilder::default()
            .ip_or_hostname(host)
            .tcp_port(port)
            .socket(socket)
            .prefer_socket(false)
            .user(Some(user))
            .pass(or_variable(&address.password, "MYSQL_PWD"))
            .db_name(Some(&address.database).filter(|name| !name.is_empty()))
            .max_allowed_packet(Some(LONGEST_PACKET))
            .tcp_keepalive(Some(std::time::Duration::from_secs(60)))
            .ssl_opts((mode != "disabled" && socket.is_none()).then(|| tls(&address, mode)).transpose()?);
        Ok(Self { options, may_be_plain: mode == "preferred", database: address.database, label })
    }
}

//! Calls to the metastore's Thrift API.

use std::io;

use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TInputProtocol, TMessageIdentifier, TMessageType, TOutputProtocol,
    TType,
};
use transship_core::{Error, Result};

use super::Endpoints;
use super::transport::Transport;
use super::value::Value;
use crate::hadoop::gss::Session;
use crate::hadoop::{Login, user_name};

/// Why the metastore did not do as it was asked.
pub struct Refusal {
    /// The exception's place among those that the call declares, from 1. It is 0 if the call itself is unknown.
    pub exception: i16,
    pub message: String,
}

pub struct Metastore {
    name: String,
    transport: Transport,
    /// Who owns the tables that are made.
    pub user: String,
}

impl Metastore {
    /// To the first that answers. `None` if none is named.
    pub fn connect(endpoints: &Endpoints, login: Option<&Login>) -> Result<Option<Self>> {
        let mut failure = None;
        for (host, port) in &endpoints.hosts {
            let name = format!("thrift://{host}:{port}");
            let connect = || {
                let mut transport = Transport::connect((host, *port), endpoints.timeout)?;
                if let Some((login, service)) = login.zip(endpoints.principal.as_ref()) {
                    let session = Session::new(login.credential()?, &service.replace("_HOST", host))?;
                    transport.log_in(session, endpoints.least_protection)?;
                }
                io::Result::Ok(transport)
            };
            match connect() {
                Ok(transport) => return Self::introduced(name, transport, login).map(Some),
                Err(cause) => failure = Some(Error::system(format!("cannot connect to the metastore {name}: {cause}"))),
            }
        }
        failure.map_or(Ok(None), |error| Err(error.hint("check that it is running, and its settings in hive-site.xml")))
    }

    /// Without Kerberos, the metastore takes the client's word for who it is.
    fn introduced(name: String, transport: Transport, login: Option<&Login>) -> Result<Self> {
        let user =
            login.and_then(|login| login.principal.split(['/', '@']).next()).map_or_else(user_name, str::to_owned);
        let mut metastore = Self { name, transport, user: user.clone() };
        if login.is_none() {
            let introduced = metastore.attempt("set_ugi", [user.as_str().into(), Value::texts(&[""; 0])]);
            introduced
                .map(drop)
                .map_err(|error| error.hint("if it asks for Kerberos, set hive.metastore.sasl.enabled"))?;
        }
        Ok(metastore)
    }

    fn exchange(&mut self, method: &str, arguments: &Value) -> thrift::Result<Result<Value, Refusal>> {
        let mut message = Vec::new();
        let mut out = TBinaryOutputProtocol::new(&mut message, true);
        out.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 0))?;
        arguments.write(&mut out)?;
        self.transport.send(&message)?;
        let mut input = TBinaryInputProtocol::new(&mut self.transport, true);
        let is_reply = input.read_message_begin()?.message_type == TMessageType::Reply;
        let reply = Value::read(&mut input, TType::Struct, 0)?;
        let thrown = if let Value::Struct(fields) = &reply { fields.iter().find(|(id, _)| **id > 0) } else { None };
        Ok(match thrown {
            _ if !is_reply => Err(Refusal { exception: 0, message: reply.field(1).text().to_owned() }),
            Some((id, thrown)) => Err(Refusal { exception: *id, message: thrown.field(1).text().to_owned() }),
            None => Ok(reply.field(0).clone()),
        })
    }

    pub fn attempt<const N: usize>(&mut self, method: &str, arguments: [Value; N]) -> Result<Result<Value, Refusal>> {
        self.attempt_with(method, &Value::record((1..).zip(arguments)))
    }

    fn attempt_with(&mut self, method: &str, arguments: &Value) -> Result<Result<Value, Refusal>> {
        self.exchange(method, arguments).map_err(|cause| {
            let cause = match cause {
                thrift::Error::Transport(cause) => cause.message,
                thrift::Error::Protocol(cause) => cause.message,
                other => other.to_string(),
            };
            Error::system(format!("the connection to the metastore {} failed: {cause}", self.name))
                .hint("check that it is running, and that the port is the metastore's and not HiveServer2's")
        })
    }

    pub fn refused(&self, method: &str, Refusal { message, .. }: Refusal) -> Error {
        let message = message.lines().next().unwrap_or_default();
        Error::system(format!("the metastore {} refused {method}: {message}", self.name))
    }

    pub fn call<const N: usize>(&mut self, method: &str, arguments: [Value; N]) -> Result<Value> {
        self.call_with(method, &Value::record((1..).zip(arguments)))
    }

    /// The arguments are a struct's fields, so that some can be left out.
    pub fn call_with(&mut self, method: &str, arguments: &Value) -> Result<Value> {
        self.attempt_with(method, arguments)?.map_err(|refusal| self.refused(method, refusal))
    }

    /// `None` where the call throws its `expected` exception.
    pub fn call_unless<const N: usize>(
        &mut self,
        method: &str,
        arguments: [Value; N],
        expected: i16,
    ) -> Result<Option<Value>> {
        match self.attempt(method, arguments)? {
            Err(refusal) if refusal.exception == expected => Ok(None),
            reply => reply.map(Some).map_err(|refusal| self.refused(method, refusal)),
        }
    }
}

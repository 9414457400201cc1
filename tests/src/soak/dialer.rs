//! Connects gRPC clients to one informerd. In shared mode that is with TLS and a caller's token.

use std::{fs, sync::Arc};

use parking_lot::Mutex;
use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint},
};

use super::{
    callers::{Accounts, Caller},
    signs::Link,
};
use crate::{ControlPlane, Relay, Sidecar};

/// A connection, which its first call opens. Clones share it.
pub(super) type Connection = InterceptedService<Channel, Token>;

/// Adds a caller's current token to each call, if it has one.
#[derive(Clone, Default)]
pub(super) struct Token(Arc<Mutex<Option<AsciiMetadataValue>>>);

impl Interceptor for Token {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(header) = self.0.lock().clone() {
            request.metadata_mut().insert("authorization", header);
        }
        Ok(request)
    }
}

#[derive(Clone)]
pub(super) struct Dialer {
    direct: Endpoint,
    relayed: Endpoint,
    tokens: [Token; Caller::ALL.len()],
    operator: Channel,
}

impl Dialer {
    /// There are `accounts` only in shared mode.
    pub(super) fn new(
        plane: &ControlPlane,
        sidecar: &Sidecar,
        relay: &Relay,
        accounts: Option<&Accounts>,
    ) -> Self {
        let endpoint = |address: &str| {
            if accounts.is_none() {
                return Endpoint::from_shared(format!("http://{address}")).unwrap();
            }
            let ca = Certificate::from_pem(fs::read(plane.ca_file()).expect("read the CA"));
            let endpoint = Endpoint::from_shared(format!("https://{address}")).unwrap();
            endpoint.tls_config(ClientTlsConfig::new().ca_certificate(ca)).unwrap()
        };
        let direct = endpoint(sidecar.address());
        let dialer = Self {
            operator: direct.connect_lazy(),
            direct,
            relayed: endpoint(&relay.address().to_string()),
            tokens: Default::default(),
        };
        if let Some(accounts) = accounts {
            for caller in Caller::ALL {
                dialer.set_token(caller, &accounts.of(caller).grpc_token);
            }
        }
        dialer
    }

    /// Changes the token of the caller's later calls, also on connections that are open.
    pub(super) fn set_token(&self, caller: Caller, token: &str) {
        let header = format!("Bearer {token}").parse().expect("a token is ASCII");
        *self.tokens[caller as usize].0.lock() = Some(header);
    }

    pub(super) fn connect(&self, caller: Caller, link: Link) -> Connection {
        let endpoint = if link == Link::Direct { &self.direct } else { &self.relayed };
        self.with_token(endpoint.connect_lazy(), caller)
    }

    /// A relayed connection with a small flow-control window, so that informerd soon notices a
    /// reader that has stalled.
    pub(super) fn connect_narrow(&self, caller: Caller) -> Connection {
        let endpoint = self.relayed.clone().initial_stream_window_size(16 << 10);
        self.with_token(endpoint.connect_lazy(), caller)
    }

    /// The one direct connection that all of the operator's calls share, as they do in a library.
    pub(super) fn operator(&self) -> Connection {
        self.with_token(self.operator.clone(), Caller::Operator)
    }

    fn with_token(&self, channel: Channel, caller: Caller) -> Connection {
        InterceptedService::new(channel, self.tokens[caller as usize].clone())
    }
}

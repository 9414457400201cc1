//! Recognises the requests that a cache might serve. Whatever is unusual is left to the apiserver,
//! so this needs no knowledge of how that treats odd or invalid input.

#[cfg(test)]
mod fuzz;
mod parameters;
#[cfg(test)]
mod tests;

use std::time::Duration;

use http::{HeaderMap, HeaderValue, Method, Request, header};
use informerd_syntax::selector::{FieldSelector, LabelSelector};
use parameters::Parameters;

use super::{
    Bypass,
    accept::{self, Form},
    pages, websocket,
};

/// A list or a watch of a collection.
#[derive(Debug)]
pub struct Read {
    pub query: Query,
    pub verb: Verb,
    /// Of a watch, from `timeoutSeconds`.
    pub timeout: Option<Duration>,
}

/// Which objects are asked for, and in which form. The pages of a list all have the same.
#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub api_version: String,
    pub plural: String,
    /// Empty means all.
    pub namespace: String,
    pub labels: LabelSelector,
    pub fields: FieldSelector,
    pub form: Form,
}

#[derive(Debug, PartialEq)]
pub enum Verb {
    List { at: Recency, limit: Option<usize> },
    Continue { token: String, limit: Option<usize> },
    Watch(Watch),
}

/// How recent a snapshot must be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Recency {
    Any,
    NotOlderThan(u64),
    Consistent,
}

#[derive(Debug, PartialEq)]
pub struct Watch {
    pub start: Start,
    pub bookmarks: bool,
    /// The `Sec-WebSocket-Key` of a watch over a WebSocket.
    pub websocket_key: Option<HeaderValue>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    /// With an event for each object. It is a streaming list if it says `sendInitialEvents`.
    Snapshot {
        at: Recency,
        is_streaming_list: bool,
    },
    After(u64),
}

impl Read {
    pub fn parse<B: http_body::Body>(request: &Request<B>) -> Result<Self, Bypass> {
        if request.method() != Method::GET {
            return Err(Bypass::Write);
        }
        let (api_version, namespace, plural) =
            collection(request.uri().path()).ok_or(Bypass::Path)?;
        let headers = request.headers();
        if impersonates(headers) || !request.body().is_end_stream() {
            return Err(Bypass::Headers);
        }
        let mut parameters = Parameters::parse(request.uri().query().unwrap_or(""))?;
        let is_watch = parameters.flag("watch")? == Some(true);
        let form = form(headers, is_watch).ok_or(Bypass::Format)?;
        let (labels, fields) = selectors(&mut parameters).ok_or(Bypass::Selector)?;
        let timeout = parameters.number("timeoutSeconds")?.map(Duration::from_secs);
        parameters.check_timeout()?;
        let verb = match (is_watch, headers.contains_key(header::UPGRADE)) {
            (true, false) => Verb::Watch(watch(&mut parameters)?),
            (true, true) => {
                let websocket_key = Some(websocket::key(headers).ok_or(Bypass::Headers)?);
                Verb::Watch(Watch { websocket_key, ..watch(&mut parameters)? })
            }
            (false, false) => list(&mut parameters)?,
            (false, true) => return Err(Bypass::Headers),
        };
        if parameters.has_unread() {
            return Err(Bypass::Parameters);
        }
        Ok(Self {
            query: Query { api_version, plural, namespace, labels, fields, form },
            verb,
            timeout,
        })
    }

    /// The request's name in the metric and the header, if it is served.
    pub fn kind(&self) -> &'static str {
        match self.verb {
            Verb::List { .. } => "list",
            Verb::Continue { .. } => "continue",
            Verb::Watch(_) => "watch",
        }
    }

    /// Whether it is a watch as a reflector sends them, which is opened again whenever it ends.
    pub fn is_resumed_with_bookmarks(&self) -> bool {
        matches!(self.verb, Verb::Watch(Watch { start: Start::After(_), bookmarks: true, .. }))
    }
}

impl Query {
    /// The name by which the apiserver authorizes the request. It is empty if there is none.
    pub fn name(&self) -> &str {
        let mut names = self.fields.terms().filter(|(field, ..)| *field == NAME);
        names.find_map(|(_, negated, name)| (!negated).then_some(name)).unwrap_or("")
    }
}

const NAME: &str = "metadata.name";

pub fn impersonates(headers: &HeaderMap) -> bool {
    headers.keys().any(|name| name.as_str().starts_with("impersonate-"))
}

/// The API version, the namespace and the plural in the path of a collection.
fn collection(path: &str) -> Option<(String, String, String)> {
    let is_legal = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.');
    let segments: Vec<_> = path.strip_prefix('/')?.split('/').collect();
    if segments.iter().any(|segment| segment.is_empty() || !segment.bytes().all(is_legal)) {
        return None;
    }
    let (api_version, rest) = match &segments[..] {
        ["api", version, rest @ ..] => ((*version).to_owned(), rest),
        ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
        _ => return None,
    };
    let (namespace, plural) = match rest {
        // The apiserver reads these as verbs, and as a namespace's subresources.
        ["watch" | "proxy"] | ["namespaces", _, "status" | "finalize"] => return None,
        [plural] => ("", *plural),
        ["namespaces", namespace, plural] => (*namespace, *plural),
        _ => return None,
    };
    Some((api_version, namespace.to_owned(), plural.to_owned()))
}

fn form(headers: &HeaderMap, is_watch: bool) -> Option<Form> {
    let values: Vec<_> = headers.get_all(header::ACCEPT).iter().collect();
    match values[..] {
        [] => Some(Form::Whole),
        [value] => accept::form(value.to_str().ok()?, is_watch),
        _ => None,
    }
}

fn selectors(parameters: &mut Parameters) -> Option<(LabelSelector, FieldSelector)> {
    let labels = LabelSelector::parse(&parameters.text("labelSelector")).ok()?;
    let fields = FieldSelector::parse(&parameters.text("fieldSelector")).ok()?;
    // The apiserver makes a key of the name, and authorizes the request by it.
    let names: Vec<_> = fields.terms().filter(|(field, ..)| *field == NAME).collect();
    let is_plain = match names[..] {
        [(_, false, name)] => !matches!(name, "" | "." | "..") && !name.contains(['/', '%']),
        _ => names.iter().all(|(_, negated, _)| *negated),
    };
    (is_plain && !fields.has_paths()).then_some((labels, fields))
}

fn list(parameters: &mut Parameters) -> Result<Verb, Bypass> {
    let limit = parameters.number("limit")?.and_then(|limit| usize::try_from(limit).ok());
    let at = parameters.recency()?;
    let token = parameters.text("continue");
    // Some clients send a list the parameters of the watch that follows it.
    parameters.flag("allowWatchBookmarks")?;
    match (&*parameters.text("resourceVersionMatch"), at) {
        ("", Recency::Consistent) if pages::is_token(&token) => Ok(Verb::Continue { token, limit }),
        _ if !token.is_empty() => Err(Bypass::ForeignContinue),
        ("Exact", _) => Err(Bypass::ExactVersion),
        (_, Recency::NotOlderThan(_)) if limit.is_some() => Err(Bypass::ExactVersion),
        ("", _) | ("NotOlderThan", Recency::Any | Recency::NotOlderThan(_)) => {
            Ok(Verb::List { at, limit })
        }
        _ => Err(Bypass::Parameters),
    }
}

fn watch(parameters: &mut Parameters) -> Result<Watch, Bypass> {
    let at = parameters.recency()?;
    let initial_events = parameters.flag("sendInitialEvents")?;
    // Some clients send a watch the parameters of the list before it.
    parameters.number("limit")?;
    let start = match (initial_events, &*parameters.text("resourceVersionMatch"), at) {
        (None, "", Recency::NotOlderThan(version)) => Start::After(version),
        (None, "", at) => Start::Snapshot { at, is_streaming_list: false },
        (Some(true), "NotOlderThan", at) => Start::Snapshot { at, is_streaming_list: true },
        _ => return Err(Bypass::Parameters),
    };
    let bookmarks = parameters.flag("allowWatchBookmarks")? == Some(true);
    Ok(Watch { start, bookmarks, websocket_key: None })
}

//! Get, list, index lookup, watch, count and sort, in terms of no protocol.
//!
//! A front end turns its request into a [`Query`] and gives that to a [`Reader`]. The reader
//! authorizes it, routes it to a cache, waits until the cache can answer, and checks freshness.
//! The result is a [`View`], whose objects pass one [`Filter`] and one [`Projection`].

mod access;
mod changed;
mod count;
mod decoded;
mod event;
mod filter;
mod fresh;
mod indexes;
mod lookup;
mod order;
mod pages;
mod projection;
mod reader;
mod resume;
mod scan;
mod subscription;
mod view;
mod wait;
mod watch;

pub use access::require_read;
pub use changed::Changed;
pub use count::{Count, LiveCount};
pub use decoded::{DecodedObject, Fingerprint};
pub use event::Event;
pub use filter::Filter;
pub use fresh::Barrier;
pub use indexes::index_by;
pub use lookup::Lookup;
pub use order::Order;
pub use pages::{PageRequest, Snapshots};
pub use projection::Projection;
pub use reader::{Query, Reader};
pub use scan::Listing;
pub use subscription::Subscription;
pub use view::View;
pub use watch::{Batch, Options, Watch};

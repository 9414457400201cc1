//! The messages of a list, a lookup or a page.

use informerd_proto::v1 as pb;

use super::{
    encode::{self, Format},
    stream::Frames,
};
use crate::{
    model::{Error, Reason},
    net::Source,
    read::Listing,
};

pub struct Pages<W> {
    /// `None` after the last page; an error once the snapshot was let go.
    listing: Result<Option<Listing>, Error>,
    format: Format,
    /// Makes the RPC's own message of a list's. It is also told whether that is the last.
    wrap: W,
}

impl<T, W: Fn(pb::ListResponse, bool) -> T> Pages<W> {
    pub fn new(listing: Listing, format: Format, wrap: W) -> Self {
        let format = Format { partial: listing.partial, ..format };
        Self { listing: Ok(Some(listing)), format, wrap }
    }
}

impl<T: prost::Message, W: Fn(pb::ListResponse, bool) -> T + Send + 'static> Source for Pages<W> {
    type Message = Frames;

    async fn next(&mut self) -> Result<Option<Frames>, Error> {
        let Some(listing) = self.listing.as_mut().map_err(|error| error.clone())? else {
            return Ok(None);
        };
        let page = listing.next(&self.format.projection).await;
        let token = listing.token.filter(|_| page.last && !page.truncated);
        let reply = pb::ListResponse {
            objects: page.objects.iter().map(|object| self.format.object(object)).collect(),
            state: Some(encode::state(&listing.freshness)),
            truncated: page.truncated,
            resume_token: token.map(|token| token.to_string()).unwrap_or_default(),
        };
        if page.last {
            self.listing = Ok(None);
        }
        Ok(Some(Frames::of(&(self.wrap)(reply, page.last))))
    }

    fn release(&mut self) {
        if matches!(self.listing, Ok(Some(_))) {
            self.listing = Err(Reason::ReaderStalled.because(
                "the list was not read for longer than limits.stallTimeout, and is incomplete: \
                 call again, and read it through before the slow work",
            ));
        }
    }
}

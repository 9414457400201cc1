//! A watch that outlives its cache.
//!
//! A cache is retired under its watchers when its resource changes, or when a reload changes or
//! removes it. The watch is then opened again as a new call would be. The reader gets RESET and a
//! snapshot from the new cache, or the error that a new call would get.

use std::pin::Pin;

use informerd_syntax::token::Token;
use tokio_util::sync::WaitForCancellationFutureOwned;

use super::{
    reader::{Query, Reader},
    watch::{Batch, Options, Watch},
};
use crate::model::{Deadline, Error, Reason};

pub struct Subscription {
    reader: Reader,
    query: Query,
    watch: Watch,
    retired: Pin<Box<WaitForCancellationFutureOwned>>,
    /// The cache is retired, and the cluster does not serve the version that was asked for. The
    /// watch stays where it is, marked stale, until that version is served again.
    is_stranded: bool,
    /// The watch started with a consistent read, on this cache or an earlier one.
    is_consistent: bool,
}

impl Subscription {
    pub async fn open(reader: Reader, query: Query, options: Options) -> Result<Self, Error> {
        let watch = reader.watch(&query, options).await?;
        let retired = Box::pin(watch.view().cache.retired().clone().cancelled_owned());
        let is_consistent = query.consistent;
        let query = query.continued();
        Ok(Self { reader, query, watch, retired, is_stranded: false, is_consistent })
    }

    /// The watch on the present cache.
    pub fn watch(&mut self) -> &mut Watch {
        &mut self.watch
    }

    /// Waits for the next batch. If the future is dropped, no event is lost.
    pub async fn next(&mut self) -> Result<Batch, Error> {
        loop {
            tokio::select! {
                biased;
                () = &mut self.retired, if !self.is_stranded => {}
                mut batch = self.watch.next() => {
                    batch.state.consistent = self.is_consistent;
                    self.is_stranded &= batch.state.fault.is_some();
                    return Ok(batch);
                }
            }
            // Boxed, or every watch would have room for it.
            Box::pin(self.reopen()).await?;
        }
    }

    async fn reopen(&mut self) -> Result<(), Error> {
        let old = self.watch.view().cache.clone();
        let reader = Reader { deadline: Deadline::new(None), ..self.reader.clone() };
        // A token of the old cache makes the new watch begin with RESET.
        let token = Some(Token { epoch: old.id(), filter: 0, position: 0, version: None });
        let options = Options { token, ..self.watch.options().clone() };
        match Self::open(reader, self.query.clone(), options).await {
            Ok(moved) => *self = Self { is_consistent: self.is_consistent, ..moved },
            Err(error) if error.reason == Reason::NotServed && old.is_unserved() => {
                self.is_stranded = true
            }
            // This refusal itself says that the cache was removed.
            Err(error) if error.reason == Reason::NotCached => return Err(error),
            Err(error) => return Err(error.within(old.why_retired())),
        }
        Ok(())
    }
}

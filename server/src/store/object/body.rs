//! An object's stored JSON.
//!
//! # Terms
//!
//! - A *delta* on some text is a zstd frame that has that text as its dictionary.
//! - An *anchor* is the text of one version of one object, on which others can be deltas.
//! - A *root* is an anchor that is compressed by itself. Any other anchor is a delta on a root.
//!
//! # Invariants
//!
//! - Reading a body takes at most three frames: a root, an anchor and the body's own delta.
//! - An anchor never changes. It lives for as long as anything is a delta on it, even if its own
//!   object has changed or gone.

use std::{
    cell::RefCell,
    collections::VecDeque,
    sync::{Arc, Weak},
};

use informerd_heap::{allocation, shared_allocation};
use zstd::zstd_safe::{CCtx, DCtx, compress_bound};

use super::users::{Move, Users};

/// On real pods, level 3 would save 4% of the bytes, and take 30% more time.
const LEVEL: i32 = 1;
/// How many anchors each thread keeps decompressed. A list needs two at a time.
const OPEN_ANCHORS: usize = 4;
/// A longer anchor is not kept decompressed.
const LONGEST_OPEN: usize = 64 << 10;

/// An anchor and its text.
type OpenAnchor = (Weak<Anchor>, Arc<[u8]>);

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
    /// The anchors that this thread read last, newest first.
    static OPEN: RefCell<VecDeque<OpenAnchor>> = RefCell::default();
}

pub(super) enum Body {
    /// Not compressed yet.
    Plain(Arc<str>),
    /// With an empty delta, the text is the anchor's own.
    Compressed { anchor: Arc<Anchor>, delta: Box<[u8]> },
}

pub(super) struct Anchor {
    frame: Box<[u8]>,
    /// What `frame` is a delta on. `None` if this is a root.
    root: Option<Arc<Self>>,
    len: u32,
    users: Users,
}

impl Body {
    /// Decompresses the text, which must be `len` bytes long.
    pub fn text(&self, len: usize) -> String {
        let bytes = match self {
            Self::Plain(text) => return String::from(&**text),
            Self::Compressed { anchor, delta } if delta.is_empty() => anchor.text().to_vec(),
            Self::Compressed { anchor, delta } => decompress(delta, &anchor.text(), len),
        };
        String::from_utf8(bytes).expect("the frame was made from a string")
    }

    /// Counts the move of this body's object, and returns the bytes that move with it.
    pub fn record(&self, direction: Move) -> usize {
        match self {
            Self::Plain(text) => shared_allocation(text.len()),
            Self::Compressed { anchor, delta } => {
                allocation(delta.len()) + anchor.record(direction)
            }
        }
    }
}

impl Anchor {
    /// `frame` is `text`, compressed as a delta on `root` if there is one.
    pub fn new(text: &str, frame: Box<[u8]>, root: Option<Arc<Self>>) -> Arc<Self> {
        let anchor =
            Arc::new(Self { frame, root, len: text.len() as u32, users: Users::default() });
        // The next object is likely to be a delta on it.
        anchor.keep_open(text.as_bytes());
        anchor
    }

    /// The length of its text.
    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// The root that it is a delta on, or else itself.
    pub fn root(self: &Arc<Self>) -> &Arc<Self> {
        self.root.as_ref().unwrap_or(self)
    }

    /// Compresses `text` as a delta on this anchor.
    pub fn delta(self: &Arc<Self>, text: &str) -> Box<[u8]> {
        compress(text, &self.text())
    }

    fn text(self: &Arc<Self>) -> Arc<[u8]> {
        let open = OPEN.with_borrow_mut(|open| {
            let at = open.iter().position(|(known, _)| known.as_ptr() == Arc::as_ptr(self))?;
            open.make_contiguous()[..=at].rotate_right(1);
            Some(open[0].1.clone())
        });
        open.unwrap_or_else(|| {
            let root = self.root.as_ref().map(Self::text).unwrap_or_default();
            let text = Arc::<[u8]>::from(decompress(&self.frame, &root, self.len()));
            self.keep_open(text.clone());
            text
        })
    }

    fn keep_open(self: &Arc<Self>, text: impl Into<Arc<[u8]>>) {
        if self.len() <= LONGEST_OPEN {
            OPEN.with_borrow_mut(|open| {
                open.truncate(OPEN_ANCHORS - 1);
                open.push_front((Arc::downgrade(self), text.into()));
            });
        }
    }

    fn record(&self, direction: Move) -> usize {
        /// Its entry among the compressor's anchors, in a node that is half full.
        const PLACE: usize = 48;
        if !self.users.record(direction) {
            return 0;
        }
        let own = shared_allocation(size_of::<Self>()) + allocation(self.frame.len()) + PLACE;
        own + self.root.as_ref().map_or(0, |root| root.record(direction))
    }
}

/// Compresses `text` as a delta on `base`, which may be empty.
pub(super) fn compress(text: &str, base: &[u8]) -> Box<[u8]> {
    let mut frame = Vec::with_capacity(compress_bound(text.len()));
    COMPRESSOR
        .with_borrow_mut(|zstd| zstd.compress_using_dict(&mut frame, text.as_bytes(), base, LEVEL))
        .expect("any input fits zstd's own bound");
    // The frame is copied, since shrinking it in place would leave a hole in the heap beside it.
    frame[..].into()
}

fn decompress(frame: &[u8], base: &[u8], len: usize) -> Vec<u8> {
    let mut text = Vec::with_capacity(len);
    DECOMPRESSOR
        .with_borrow_mut(|zstd| zstd.decompress_using_dict(&mut text, frame, base))
        .expect("the frame was made here, on this base");
    text
}

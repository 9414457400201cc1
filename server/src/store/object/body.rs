//! An object's stored JSON: one zstd frame, and the dictionary that the frame refers to.

use std::{cell::RefCell, sync::Arc};

use zstd::zstd_safe::{CCtx, CDict, DCtx, DDict, compress_bound};

const LEVEL: i32 = 3;

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// The half of a dictionary that decompresses. Each body keeps its own decoder alive.
pub(super) type Decoder = DDict<'static>;

/// Text that bodies are likely to repeat. The default is to have no dictionary.
#[derive(Default)]
pub(super) struct Dictionary(Option<(CDict<'static>, Arc<Decoder>)>);

pub(super) enum Body {
    /// Not compressed yet.
    Plain(Arc<str>),
    Compressed {
        frame: Box<[u8]>,
        decoder: Option<Arc<Decoder>>,
    },
}

impl Dictionary {
    pub fn new(text: &str) -> Self {
        let text = text.as_bytes();
        Self(Some((CDict::create(text, LEVEL), Arc::new(DDict::create(text)))))
    }

    pub fn decoder(&self) -> Option<&Arc<Decoder>> {
        self.0.as_ref().map(|(_, decoder)| decoder)
    }

    pub fn compress(&self, text: &str) -> Body {
        let mut frame = Vec::with_capacity(compress_bound(text.len()));
        COMPRESSOR
            .with_borrow_mut(|zstd| match &self.0 {
                Some((encoder, _)) => {
                    zstd.compress_using_cdict(&mut frame, text.as_bytes(), encoder)
                }
                None => zstd.compress(&mut frame, text.as_bytes(), LEVEL),
            })
            .expect("any input fits zstd's own bound");
        // The frame is copied, since shrinking it in place would leave a hole in the heap beside
        // it.
        Body::Compressed { frame: frame[..].into(), decoder: self.decoder().cloned() }
    }
}

impl Body {
    /// Decompresses the text, which must be `len` bytes long.
    pub fn text(&self, len: usize) -> String {
        let (frame, decoder) = match self {
            Self::Plain(text) => return String::from(&**text),
            Self::Compressed { frame, decoder } => (frame, decoder),
        };
        let mut text = Vec::with_capacity(len);
        DECOMPRESSOR
            .with_borrow_mut(|zstd| match decoder {
                Some(decoder) => zstd.decompress_using_ddict(&mut text, frame, decoder),
                None => zstd.decompress(&mut text, frame),
            })
            .expect("the frame was made here, with this dictionary");
        String::from_utf8(text).expect("the frame was made from a string")
    }

    pub fn stored_len(&self) -> usize {
        match self {
            Self::Plain(text) => text.len(),
            Self::Compressed { frame, .. } => frame.len(),
        }
    }
}

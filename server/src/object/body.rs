//! JSON text at rest: one exact-size zstd frame, and the dictionary that it refers to.

use std::{cell::RefCell, sync::Arc};

use zstd::zstd_safe::{CCtx, CDict, DCtx, DDict, compress_bound};

/// How hard to compress, as a zstd level.
#[derive(Clone, Copy)]
pub enum Effort {
    /// For a list, most of whose objects will stay as they are.
    Thorough = 3,
    /// For a single event, which meets cold processor caches. The smaller tables save about
    /// two fifths of the time, for a tenth more bytes.
    Quick = 1,
}

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// The part of a dictionary that bodies keep alive.
pub(super) type Decoder = DDict<'static>;

/// Text that bodies are likely to repeat. The default is none.
#[derive(Default)]
pub(super) struct Dictionary(Option<Prepared>);

struct Prepared {
    thorough: CDict<'static>,
    quick: CDict<'static>,
    decoder: Arc<Decoder>,
}

pub(super) struct Body {
    frame: Box<[u8]>,
    text_len: usize,
    decoder: Option<Arc<Decoder>>,
}

impl Dictionary {
    pub fn new(text: &str) -> Self {
        let text = text.as_bytes();
        Self(Some(Prepared {
            thorough: CDict::create(text, Effort::Thorough as i32),
            quick: CDict::create(text, Effort::Quick as i32),
            decoder: Arc::new(DDict::create(text)),
        }))
    }

    pub fn decoder(&self) -> Option<&Arc<Decoder>> {
        self.0.as_ref().map(|prepared| &prepared.decoder)
    }

    pub fn compress(&self, text: &str, effort: Effort) -> Body {
        let encoder = self.0.as_ref().map(|prepared| match effort {
            Effort::Thorough => &prepared.thorough,
            Effort::Quick => &prepared.quick,
        });
        let mut frame = Vec::with_capacity(compress_bound(text.len()));
        COMPRESSOR
            .with_borrow_mut(|zstd| match encoder {
                Some(encoder) => zstd.compress_using_cdict(&mut frame, text.as_bytes(), encoder),
                None => zstd.compress(&mut frame, text.as_bytes(), effort as i32),
            })
            .expect("any input fits zstd's own bound");
        // A copy, since shrinking in place would leave a hole beside every object.
        Body { frame: frame[..].into(), text_len: text.len(), decoder: self.decoder().cloned() }
    }
}

impl Body {
    pub fn text(&self) -> String {
        let mut text = Vec::with_capacity(self.text_len);
        DECOMPRESSOR
            .with_borrow_mut(|zstd| match &self.decoder {
                Some(decoder) => zstd.decompress_using_ddict(&mut text, &self.frame, decoder),
                None => zstd.decompress(&mut text, &self.frame),
            })
            .expect("the frame was made here, with this dictionary");
        String::from_utf8(text).expect("the frame was made from a string")
    }

    pub fn text_len(&self) -> usize {
        self.text_len
    }

    pub fn stored_len(&self) -> usize {
        self.frame.len()
    }
}

//! Adds ECDSA on the curve P-521, which Go has and ring lacks, from the `p521` crate.

use std::sync::{Arc, LazyLock};

use p521::{
    SecretKey,
    ecdsa::{
        self, Signature, VerifyingKey,
        signature::{Signer as _, hazmat::PrehashVerifier},
    },
};
use ring::digest;
use rustls::{
    SignatureAlgorithm, SignatureScheme,
    crypto::CryptoProvider,
    pki_types::{
        AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm,
        SubjectPublicKeyInfoDer, alg_id,
    },
    sign::{Signer, SigningKey, public_key_to_spki},
};

const SCHEME: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;

static SHA256: Verification = Verification(&digest::SHA256, alg_id::ECDSA_SHA256);
static SHA384: Verification = Verification(&digest::SHA384, alg_id::ECDSA_SHA384);
static SHA512: Verification = Verification(&digest::SHA512, alg_id::ECDSA_SHA512);
/// The first is the one that a handshake uses.
static ALL: [&dyn SignatureVerificationAlgorithm; 3] = [&SHA512, &SHA384, &SHA256];

/// ring's provider, which also verifies P-521 signatures.
pub fn provider() -> &'static CryptoProvider {
    static PROVIDER: LazyLock<CryptoProvider> = LazyLock::new(|| {
        #[allow(deprecated, reason = "kube and tonic link ring too, so another would be a second")]
        let mut provider = rustls::crypto::ring::default_provider();
        let algorithms = &mut provider.signature_verification_algorithms;
        algorithms.all = [algorithms.all, &ALL].concat().leak();
        algorithms.mapping = [algorithms.mapping, &[(SCHEME, &ALL[..1])]].concat().leak();
        provider
    });
    &PROVIDER
}

/// A hash, and the identifier of ECDSA with that hash.
#[derive(Debug)]
struct Verification(&'static digest::Algorithm, AlgorithmIdentifier);

impl SignatureVerificationAlgorithm for Verification {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let key = VerifyingKey::from_sec1_bytes(public_key).map_err(|_| InvalidSignature)?;
        let signature = Signature::from_der(signature).map_err(|_| InvalidSignature)?;
        let hash = digest::digest(self.0, message);
        key.verify_prehash(hash.as_ref(), &signature).map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.1
    }
}

/// `None` if `key` is not a P-521 key.
pub fn signing_key(key: &PrivateKeyDer<'_>) -> Option<Arc<dyn SigningKey>> {
    Some(Arc::new(Key(SecretKey::from_der(key.secret_der()).ok()?.into())))
}

#[derive(Clone, Debug)]
struct Key(ecdsa::SigningKey);

impl SigningKey for Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&SCHEME).then(|| Box::new(self.clone()) as _)
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        Some(public_key_to_spki(&alg_id::ECDSA_P521, self.0.verifying_key().to_sec1_point(false)))
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let signature: Signature = self
            .0
            .try_sign(message)
            .map_err(|_| rustls::Error::General("signing failed".into()))?;
        Ok(signature.to_der().as_bytes().to_vec())
    }

    fn scheme(&self) -> SignatureScheme {
        SCHEME
    }
}

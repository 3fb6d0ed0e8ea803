//! TLS: whom to trust, and what to tell the user when a handshake fails.

use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio::io::BufReader;
use tokio_rustls::TlsConnector;

use super::dial::{Socket, Target};
use super::unsent;
use crate::fault::{Fault, FaultKind};
use crate::{Error, Settings};

const READ_AHEAD: usize = 32 << 10;

pub(super) struct Tls {
    verifier: Arc<Verifier>,
    /// Without and with an offer of HTTP/2.
    connectors: [OnceLock<Result<TlsConnector, rustls::Error>>; 2],
}

impl Tls {
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let verifier = Verifier {
            insecure: settings.insecure.unwrap_or(false),
            given: settings.cacert.as_deref().map(read_certificates).transpose()?,
            roots: OnceLock::new(),
            algorithms: provider().signature_verification_algorithms,
        };
        Ok(Self { verifier: Arc::new(verifier), connectors: Default::default() })
    }

    /// The secured socket, and whether the server chose HTTP/2.
    pub async fn handshake(&self, socket: Socket, target: &Target, offer_http2: bool) -> Result<(Socket, bool), Fault> {
        let name = match target.literal() {
            Some(address) => ServerName::from(address),
            None => ServerName::try_from(target.host.to_string())
                .map_err(|_| Fault::new(FaultKind::Tls, format!("no certificate can hold the name {}", target.host)))?,
        };
        let connector = self.connectors[usize::from(offer_http2)].get_or_init(|| self.connector(offer_http2));
        let connector = connector.as_ref().map_err(|error| Fault::new(FaultKind::Tls, error.to_string()))?;
        // rustls would make a system call for every 4 KiB.
        let stream = connector
            .connect(name, BufReader::with_capacity(READ_AHEAD, socket))
            .await
            .map_err(|error| explain(&error, target))?;
        let http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Box::new(stream), http2))
    }

    fn connector(&self, offer_http2: bool) -> Result<TlsConnector, rustls::Error> {
        let mut config = ClientConfig::builder_with_provider(Arc::new(provider()))
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(self.verifier.clone())
            .with_no_client_auth();
        config.alpn_protocols = offer_http2.then(|| b"h2".to_vec()).into_iter().chain([b"http/1.1".to_vec()]).collect();
        Ok(Arc::new(config).into())
    }
}

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but the provider that has it takes minutes to build"
)]
pub(super) fn provider() -> rustls::crypto::CryptoProvider {
    ring::default_provider()
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let usage = |cause: &dyn std::fmt::Display| Error::Usage(format!("--cacert {}: {cause}", path.display()));
    let bytes = std::fs::read(path).map_err(|error| usage(&error))?;
    let pem = CertificateDer::pem_slice_iter(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
    let mut certificates = pem.collect::<Result<Vec<_>, _>>().map_err(|error| usage(&error))?;
    if certificates.is_empty() {
        certificates.push(bytes.into());
    }
    match RootCertStore::empty().add_parsable_certificates(certificates.iter().cloned()) {
        (0, _) => Err(usage(&"the file holds no certificate in PEM or DER form")),
        _ => Ok(certificates),
    }
}

fn explain(error: &io::Error, target: &Target) -> Fault {
    use CertificateError as Bad;
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage, PeerIncompatible};

    let Some(cause) = error.get_ref().and_then(|cause| cause.downcast_ref::<rustls::Error>()) else {
        return unsent(FaultKind::Tls, format!("{target} broke off the TLS handshake: {error}"));
    };
    let trust = "trust its issuer with --cacert FILE, or skip the check with --insecure";
    let message = match cause {
        InvalidCertificate(Bad::UnknownIssuer) => {
            format!("the certificate of {target} is from an unknown issuer, or its chain is incomplete; {trust}")
        }
        _ if is_self_signed(cause) => format!("the certificate of {target} is self-signed; {trust}"),
        InvalidCertificate(Bad::Expired | Bad::ExpiredContext { .. }) => {
            format!(
                "the certificate of {target} has expired; check this computer's clock, or skip the check with --insecure"
            )
        }
        InvalidCertificate(Bad::NotValidYet | Bad::NotValidYetContext { .. }) => {
            format!(
                "the certificate of {target} is not valid yet; check this computer's clock, or skip the check with --insecure"
            )
        }
        InvalidCertificate(Bad::NotValidForName | Bad::NotValidForNameContext { .. }) => {
            format!(
                "the certificate of {target} is for another name; check the URL's host, or skip the check with --insecure"
            )
        }
        InvalidCertificate(why) => format!("the certificate of {target} is not valid ({why}); {trust}"),
        InvalidMessage(_) => format!("{target} does not speak TLS; try http:// in place of https://"),
        PeerIncompatible(_)
        | AlertReceived(
            AlertDescription::ProtocolVersion
            | AlertDescription::HandshakeFailure
            | AlertDescription::InsufficientSecurity,
        ) => format!(
            "{target} accepts none of our TLS versions (1.2, 1.3) and ciphers, or wants a client certificate ({cause}); \
             try http://, or a proxy that speaks TLS for you"
        ),
        _ => return unsent(FaultKind::Tls, format!("the TLS handshake with {target} failed: {cause}")),
    };
    Fault::new(FaultKind::Tls, message)
}

/// `openssl req -x509` marks what it makes as an authority, and webpki lets no authority be a server.
fn is_self_signed(error: &rustls::Error) -> bool {
    matches!(error, rustls::Error::InvalidCertificate(CertificateError::Other(other))
        if matches!(other.0.downcast_ref(), Some(webpki::Error::CaUsedAsEndEntity)))
}

/// webpki's checks, with roots that are loaded on first need, and curl's `--cacert` and `--insecure`.
#[derive(Debug)]
struct Verifier {
    insecure: bool,
    /// Trusted in place of the system's roots.
    given: Option<Vec<CertificateDer<'static>>>,
    roots: OnceLock<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.insecure {
            return Ok(ServerCertVerified::assertion());
        }
        let roots = self.roots.get_or_init(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(
                self.given.clone().unwrap_or_else(|| rustls_native_certs::load_native_certs().certs),
            );
            roots
        });
        let parsed = ParsedCertificate::try_from(certificate)?;
        match verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, self.algorithms.all) {
            // webpki has checked the dates by the time that it finds this.
            Err(error) if is_self_signed(&error) && self.given.iter().flatten().any(|given| given == certificate) => {}
            chain => chain?,
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.unless_insecure(verify_tls12_signature(message, certificate, signature, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.unless_insecure(verify_tls13_signature(message, certificate, signature, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl Verifier {
    /// Old devices have certificates that webpki cannot even read, and `--insecure` is how people reach them.
    fn unless_insecure(
        &self,
        verdict: Result<HandshakeSignatureValid, rustls::Error>,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.insecure { Ok(HandshakeSignatureValid::assertion()) } else { verdict }
    }
}

/// The Redis and S3 clients use the process's TLS provider, and panic if it is in doubt.
#[cfg(any(feature = "redis", feature = "s3"))]
pub(crate) fn choose_crypto() {
    let _already_chosen = provider().install_default();
}

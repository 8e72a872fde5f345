//! Says which of a kubeconfig's keys and certificates cannot be used. The libraries' own words, such as
//! "invalid peer certificate", point at the server.

use kube::{
    client::RustlsTlsError,
    config::{KubeconfigError, LoadDataError},
};

use super::ConnectError;

const KEY_FORMS: &str = "an unencrypted RSA, ECDSA P-256 or P-384, or Ed25519 key in PEM";

/// For an error from building a client.
pub fn name_the_cause(error: kube::Error) -> kube::Error {
    let why = match &error {
        kube::Error::RustlsTls(error) => of_tls(error),
        kube::Error::InferKubeconfig(KubeconfigError::LoadClientKey(why)) => {
            format!("the client key cannot be loaded: {}", without_path(why))
        }
        kube::Error::InferKubeconfig(KubeconfigError::LoadClientCertificate(why)) => {
            format!("the client certificate cannot be loaded: {}", without_path(why))
        }
        // Its text has all that the program printed.
        kube::Error::Auth(kube::client::AuthError::AuthExecRun { cmd, out }) => {
            format!("the auth-provider's command {cmd} failed with {}", out.status)
        }
        _ => return error,
    };
    ConnectError(why).into()
}

/// What stands for a path may be the key itself, pasted into the wrong field.
pub fn without_path(error: &LoadDataError) -> String {
    match error {
        LoadDataError::ReadFile(error, _) => format!("its file cannot be read: {error}"),
        other => other.to_string(),
    }
}

fn of_tls(error: &RustlsTlsError) -> String {
    match error {
        RustlsTlsError::InvalidPrivateKey(rustls::Error::InconsistentKeys(_)) => {
            "the client key does not belong to the client certificate".into()
        }
        RustlsTlsError::InvalidPrivateKey(rustls::Error::InvalidCertificate(why)) => {
            format!("the client certificate cannot be used; it must be X.509 version 3 ({why})")
        }
        RustlsTlsError::InvalidPrivateKey(_)
        | RustlsTlsError::MissingPrivateKey
        | RustlsTlsError::UnknownPrivateKeyFormat => {
            format!("the client key cannot be used; it must be {KEY_FORMS}")
        }
        RustlsTlsError::MissingCertificate => "the client certificate is not in PEM".into(),
        // Its text may quote a line of the key.
        RustlsTlsError::InvalidIdentityPem(_) => {
            format!(
                "the client key or the client certificate is damaged; the key must be {KEY_FORMS}"
            )
        }
        RustlsTlsError::AddRootCertificate(why) => {
            format!("the certificate authority cannot be used: {why}")
        }
        other => other.to_string(),
    }
}

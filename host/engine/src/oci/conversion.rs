//! The errors of the oci-client crate, for programs that use it beside this one.

use oci_client::errors::OciDistributionError;

use super::OciError;

impl From<OciDistributionError> for OciError {
    fn from(error: OciDistributionError) -> Self {
        match error {
            OciDistributionError::AuthenticationFailure(_)
            | OciDistributionError::UnauthorizedError { .. }
            | OciDistributionError::ServerError { code: 401 | 403, .. } => Self::Unauthorized,
            OciDistributionError::RequestError(error) => error.into(),
            other => Self::Unavailable(other.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_refusal_is_unauthorized() {
        let answered = |code| {
            let (url, message) = ("https://registry.test".into(), String::new());
            OciError::from(OciDistributionError::ServerError { code, url, message })
        };
        assert!(matches!(answered(403), OciError::Unauthorized));
        assert!(matches!(answered(429), OciError::Unavailable(_)));
    }
}

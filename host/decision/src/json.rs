//! Free-form JSON inside a request or an answer.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::DeserializeOwned, ser};
use serde_json::Value;

/// JSON text, as the contract carries it. In the JSON form it appears as the value itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Json(pub(crate) String);

impl Json {
    /// Returns the JSON text, unparsed.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Reads the text as `T`. An error names the field.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, String> {
        let mut reader = serde_json::Deserializer::from_str(&self.0);
        let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| {
            // Nobody saw this text, so a position in it would not help.
            let cause = error.inner();
            let position = format!(" at line {} column {}", cause.line(), cause.column());
            error.to_string().replace(&position, "")
        })?;
        reader.end().map_err(|error| error.to_string())?;
        Ok(value)
    }
}

impl Default for Json {
    fn default() -> Self {
        Self("{}".into())
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self(value.to_string())
    }
}

/// Takes text on trust. The host checks any that a plugin returns.
impl From<String> for Json {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let value: Value = self.parse().map_err(ser::Error::custom)?;
        value.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(Self::from)
    }
}

//! How the API server prunes a value by its schema.

use serde_json::Value;

/// What a resource has whatever its schema says.
pub(super) const RESOURCE_FIELDS: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// What the API server's pruning keeps of a value.
#[derive(Clone, Copy)]
pub(super) enum Kept<'a> {
    /// All of it, however deep.
    Everything,
    /// What `schema` describes, and other keys too if `open`.
    Described { schema: &'a Value, open: bool },
}

impl<'a> Kept<'a> {
    pub(super) fn of(schema: &'a Value) -> Self {
        Self::Described { schema, open: schema["x-kubernetes-preserve-unknown-fields"] == true }
    }

    pub(super) fn schema(self) -> &'a Value {
        match self {
            Self::Everything => &Value::Null,
            Self::Described { schema, .. } => schema,
        }
    }

    pub(super) fn is_open(self) -> bool {
        !matches!(self, Self::Described { open: false, .. })
    }

    pub(super) fn field(self, name: &str) -> Option<Self> {
        self.schema()["properties"].get(name).map(Self::of).or_else(|| self.other_fields())
    }

    pub(super) fn other_fields(self) -> Option<Self> {
        match self.schema().get("additionalProperties") {
            Some(Value::Bool(false)) | None => self.is_open().then_some(Self::Everything),
            Some(schema) => Some(Self::of(schema)),
        }
    }

    /// An open array leaves its items open too.
    pub(super) fn items(self) -> Option<Self> {
        let schema = self.schema().get("items")?;
        Some(Self::Described { schema, open: self.is_open() || Self::of(schema).is_open() })
    }

    pub(super) fn keeps_type_and_metadata(self) -> bool {
        self.schema()["x-kubernetes-embedded-resource"] == true
    }
}

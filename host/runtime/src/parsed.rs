//! Lists that survive an object that cannot be parsed.
//!
//! The API server stores some values that our types refuse, such as `660.0000000000001` for an
//! integer. kube would fail the whole list, so one tenant could stop the work on everyone's objects.

use std::{borrow::Cow, sync::Arc};

use kube::{
    Api, Resource,
    api::{ListParams, ObjectMeta},
    core::DynamicResourceScope,
};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;
use serde_path_to_error::Segment;
use trimtab_api::Reason;
use trimtab_plan::{Cause, metadata};

use crate::client::Object;

/// How many faulty fields are taken out of one object before it is given up.
const MOST_FAULTS: usize = 100;
/// The last day that our time type can hold.
const END_OF_TIME: &str = "9999-12-30T00:00:00Z";

#[derive(Clone, Debug)]
pub enum Parsed<K> {
    Readable(K),
    Unreadable(Arc<Unreadable<K>>),
}

/// An object that exists and cannot be acted on. It must never be taken for absent.
#[derive(Clone, Debug)]
pub struct Unreadable<K> {
    pub metadata: ObjectMeta,
    /// The first faulty field, and what is wrong with it.
    pub fault: String,
    /// The object without its faulty fields, if the rest parses. It may be used to hold back, as
    /// for what the object claims or selects, and never to act.
    pub remains: Option<Arc<K>>,
    pub raw: Value,
}

impl<K> Unreadable<K> {
    pub fn is_named(&self, namespace: &str, name: &str) -> bool {
        self.metadata.namespace.as_deref().unwrap_or_default() == namespace
            && self.metadata.name.as_deref() == Some(name)
    }

    /// What a subject says while this object of `kind` holds it up.
    pub fn cause(&self, kind: &str) -> Cause {
        let name = metadata::path(&self.metadata);
        Cause::new(Reason::Unreadable, format!("the {kind} {name} cannot be read: {}", self.fault))
    }

    fn error(&self) -> kube::Error {
        kube::Error::SerdeError(serde::de::Error::custom(self.cause("object").message))
    }
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for Parsed<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut raw = Value::deserialize(deserializer)?;
        // A pod with a grace period of many centuries is due to go after the end of the calendar.
        if let Some(due) = raw.pointer_mut("/metadata/deletionTimestamp")
            && due.as_str().is_some_and(|time| time.parse::<jiff::Timestamp>().is_err())
        {
            *due = END_OF_TIME.into();
        }
        if let Ok(object) = K::deserialize(&raw) {
            return Ok(Self::Readable(object));
        }
        let fault = serde_path_to_error::deserialize::<_, K>(&raw).err();
        Ok(Self::Unreadable(Arc::new(Unreadable {
            metadata: without_faults(raw["metadata"].clone()).unwrap_or_default(),
            fault: fault.map(|fault| fault.to_string()).unwrap_or_default(),
            remains: without_faults(raw.clone()).map(Arc::new),
            raw,
        })))
    }
}

impl<K: DeserializeOwned> Parsed<K> {
    /// The same as deserializing it, but a readable object is not built twice.
    pub(crate) fn from_json(json: &[u8]) -> serde_json::Result<Self> {
        // kube parses text too, so this way each type's parser is compiled once.
        let json = str::from_utf8(json).map_err(serde::de::Error::custom)?;
        serde_json::from_str(json).map(Self::Readable).or_else(|_| serde_json::from_str(json))
    }
}

/// Parses what is left once every field that does not parse is taken out.
pub fn without_faults<T: DeserializeOwned>(mut value: Value) -> Option<T> {
    for _ in 0..MOST_FAULTS {
        match serde_path_to_error::deserialize(&value) {
            Ok(parsed) => return Some(parsed),
            Err(error) => remove(&mut value, &Vec::from_iter(error.path()))?,
        }
    }
    None
}

/// None if there is nothing at `path`.
fn remove(value: &mut Value, path: &[&Segment]) -> Option<()> {
    match (value, path) {
        (Value::Object(map), [Segment::Map { key }]) => map.remove(key).map(drop),
        (Value::Array(list), [Segment::Seq { index }]) if *index < list.len() => {
            list.remove(*index);
            Some(())
        }
        (value, [Segment::Map { key }, rest @ ..]) => remove(value.get_mut(key)?, rest),
        (value, [Segment::Seq { index }, rest @ ..]) => remove(value.get_mut(index)?, rest),
        _ => None,
    }
}

/// It is addressed by the URL of the API that it wraps, so it needs no names of its own.
impl<K: Resource + Clone> Resource for Parsed<K> {
    type DynamicType = String;
    type Scope = DynamicResourceScope;

    fn url_path(url: &String, _: Option<&str>) -> String {
        url.clone()
    }

    fn kind(_: &String) -> Cow<'_, str> {
        "".into()
    }

    fn group(_: &String) -> Cow<'_, str> {
        "".into()
    }

    fn version(_: &String) -> Cow<'_, str> {
        "".into()
    }

    fn plural(_: &String) -> Cow<'_, str> {
        "".into()
    }

    fn metadata_api() -> bool {
        K::metadata_api()
    }

    fn meta(&self) -> &ObjectMeta {
        match self {
            Self::Readable(object) => object.meta(),
            Self::Unreadable(object) => &object.metadata,
        }
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        match self {
            Self::Readable(object) => object.meta_mut(),
            Self::Unreadable(object) => &mut Arc::make_mut(object).metadata,
        }
    }
}

/// The same objects as `api`, each parsed by itself.
pub(crate) fn api<K: Object>(api: &Api<K>) -> Api<Parsed<K>> {
    Api::all_with(api.clone().into_client(), &api.resource_url().to_owned())
}

pub struct Listed<K> {
    pub readable: Vec<K>,
    pub unreadable: Vec<Arc<Unreadable<K>>>,
    /// For the next page, if there is one.
    pub continue_token: Option<String>,
}

/// Use this in place of [`Api::list`].
pub async fn list<K: Object>(api: &Api<K>, params: &ListParams) -> kube::Result<Listed<K>> {
    let page = self::api(api).list(params).await?;
    let continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
    let mut listed = Listed { readable: Vec::new(), unreadable: Vec::new(), continue_token };
    for item in page.items {
        match item {
            Parsed::Readable(object) => listed.readable.push(object),
            Parsed::Unreadable(object) => listed.unreadable.push(object),
        }
    }
    Ok(listed)
}

/// As [`list`], for a caller that asks what the objects claim, select or use. An unreadable one is
/// there as its [`Unreadable::remains`], and it is an error if one has none.
pub async fn list_with_remains<K: Object>(
    api: &Api<K>,
    params: &ListParams,
) -> kube::Result<Vec<K>> {
    list(api, params).await?.with_remains()
}

/// As [`Api::get_opt`], with an error that names the faulty field.
pub async fn get_opt<K: Object>(api: &Api<K>, name: &str) -> kube::Result<Option<K>> {
    match self::api(api).get_opt(name).await? {
        None => Ok(None),
        Some(Parsed::Readable(object)) => Ok(Some(object)),
        Some(Parsed::Unreadable(object)) => Err(object.error()),
    }
}

impl<K: Clone> Listed<K> {
    /// See [`list_with_remains`].
    pub fn with_remains(self) -> kube::Result<Vec<K>> {
        let mut all = self.readable;
        for object in self.unreadable {
            all.push(object.remains.as_deref().ok_or_else(|| object.error())?.clone());
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use kube::api::DynamicObject;
    use serde_json::{from_value, json};
    use trimtab_api::BatchRollout;

    use super::*;

    fn unreadable(spec: Value) -> Arc<Unreadable<BatchRollout>> {
        let rollout = json!({"metadata": {"namespace": "team", "name": "odd"}, "spec": spec});
        match from_value(rollout).unwrap() {
            Parsed::Readable(_) => panic!("it was read"),
            Parsed::Unreadable(object) => object,
        }
    }

    #[test]
    fn the_fault_names_its_field_and_the_remains_keep_every_other() {
        let odd =
            unreadable(json!({"statefulSet": "db", "progressDeadlineSeconds": 660.0000000000001,
            "batches": [{"replicas": 3_000_000_000_u64}, {"replicas": 1}], "onFailure": "Retry"}));
        let message = odd.cause("BatchRollout").message;
        let start = "the BatchRollout team/odd cannot be read: spec.batches[0].replicas: ";
        assert!(message.starts_with(start), "{message}");
        let expected = json!({"statefulSet": "db", "batches": [{}, {"replicas": 1}]});
        assert_eq!(odd.remains.as_ref().unwrap().spec, from_value(expected).unwrap());
    }

    #[test]
    fn with_no_remains_an_object_still_has_its_name_and_fails_a_list_that_needs_them() {
        let odd = unreadable(json!(7));
        let listed = Listed { readable: Vec::new(), unreadable: vec![odd], continue_token: None };
        let error = listed.with_remains().unwrap_err().to_string();
        assert!(error.contains("team/odd cannot be read: spec: "), "{error}");
    }

    #[test]
    fn a_pod_that_is_due_to_go_after_the_year_9999_is_read_as_terminating() {
        let pod =
            json!({"metadata": {"name": "slow", "deletionTimestamp": "36869-01-01T00:00:00Z"}});
        let Parsed::<DynamicObject>::Readable(pod) = from_value(pod).unwrap() else { panic!() };
        assert!(pod.metadata.deletion_timestamp.is_some());
    }
}

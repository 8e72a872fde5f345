//! A conversion webhook that renames fields, and what their managers own after a migration.

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{CRDS, until, webhook::Converter, widgets::Widgets};

use crate::fixture::{Cluster, assert_mentions};

/// Where v1 and v2 keep the same things. The name `class` is used again, and `owner` grows a field.
const RENAMED: [[&str; 2]; 8] = [
    ["/spec/paused", "/spec/schedule/suspend"],
    ["/spec/zone", "/spec/schedule/timeZone"],
    ["/spec/ports", "/spec/listeners"],
    ["/spec/id", "/spec/identity"],
    ["/spec/class", "/spec/tier"],
    ["/spec/sort", "/spec/class"],
    ["/spec/owner", "/spec/owner/name"],
    ["/status/ok", "/status/ready"],
];

fn convert(object: &mut Value) {
    let is_up = object["apiVersion"] == "example.test/v2";
    let mut moved = Vec::new();
    for [old, new] in RENAMED {
        let (from, to) = if is_up { (old, new) } else { (new, old) };
        let Some((parent, name)) = from.rsplit_once('/') else { continue };
        let parent = object.pointer_mut(parent).and_then(Value::as_object_mut);
        moved.extend(parent.and_then(|parent| parent.remove(name)).map(|value| (to, value)));
    }
    for (to, value) in moved {
        *to.split('/').skip(1).fold(&mut *object, |place, key| &mut place[key]) = value;
    }
    if !is_up && let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut) {
        spec.remove("schedule");
    }
}

fn version(name: &str, storage: bool) -> Value {
    let object = |fields| json!({"type": "object", "properties": fields});
    let (flag, text) = (json!({"type": "boolean"}), json!({"type": "string"}));
    let mut item = object(json!({"name": text}));
    item["required"] = json!(["name"]);
    let list = json!({"type": "array", "items": item, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]});
    let schedule = object(json!({"suspend": flag, "timeZone": text}));
    let (spec, status) = match name {
        "v1" => (
            json!({"size": text, "paused": flag, "zone": text, "ports": list, "id": text, "class": text, "sort": text, "owner": text}),
            json!({"ok": flag, "note": text}),
        ),
        _ => (
            json!({"size": text, "schedule": schedule, "listeners": list, "identity": text, "class": text, "tier": text, "owner": object(json!({"name": text}))}),
            json!({"ready": flag, "note": text}),
        ),
    };
    let mut spec = object(spec);
    spec["required"] = json!([if name == "v1" { "id" } else { "identity" }]);
    let schema = object(json!({"spec": spec, "status": object(status)}));
    json!({"name": name, "served": true, "storage": storage, "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema}})
}

#[tokio::test]
async fn each_manager_owns_its_renamed_fields_even_once_the_old_version_is_gone() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (converter, widgets) =
        (Converter::start(convert).await?, Widgets { plane: &cluster, plural: "widgets" });
    let spec = json!({
        "group": "example.test", "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"},
        "conversion": converter.conversion, "versions": [version("v1", true), version("v2", false)],
    });
    cluster.create(CRDS, &json!({"metadata": {"name": widgets.crd_name()}, "spec": spec})).await?;
    until("the CRD to be served", async || cluster.list(&widgets.collection("v1")).await).await?;
    let apply = async |version: &str, manager: &str, spec: Value| {
        let mut object = widgets.object(version, 0, "");
        object["spec"] = spec;
        cluster.apply(&widgets.collection(version), manager, &object).await
    };
    let apply_status = |version: &str, status: Value| {
        let object = json!({"apiVersion": format!("example.test/{version}"), "kind": "Widget", "metadata": {"name": "w-00000"}, "status": status});
        std::fs::write(cluster.path("status.json"), object.to_string())?;
        let flags =
            "apply --server-side --subresource=status --field-manager=operator -f status.json";
        cluster.kubectl(&flags.split(' ').collect::<Vec<_>>())
    };
    let [a, b, c] = ["a", "b", "c"].map(|name| json!({"name": name}));
    apply(
        "v1",
        "gitops",
        json!({"size": "1", "paused": true, "ports": [a, b], "id": "x", "class": "gold"}),
    )
    .await?;
    apply("v1", "tuner", json!({"zone": "UTC", "ports": [b, c], "sort": "fast", "owner": "shop"}))
        .await?;
    apply_status("v1", json!({"ok": true}))?;

    let versions = [version("v1", false), version("v2", true)];
    widgets.patch_crd(json!({"spec": {"versions": versions}})).await?;
    let _host = cluster.host().await?;
    widgets.migrate("m", json!({})).await?;
    cluster.ended("m", "Succeeded").await?;
    widgets.patch_crd(json!({"spec": {"versions": [version("v2", true)]}})).await?;
    until("v1 to go", async || {
        anyhow::ensure!(cluster.list(&widgets.collection("v1")).await.is_err());
        Ok(())
    })
    .await?;

    for (manager, spec) in
        [("tuner", json!({"identity": "y"})), ("gitops", json!({"owner": {"name": "y"}}))]
    {
        assert_mentions(
            &apply("v2", manager, spec).await.unwrap_err().to_string(),
            "conflict with",
        );
    }
    let least = json!({"size": "1", "identity": "x"});
    assert_eq!(
        apply("v2", "gitops", least).await?["spec"],
        json!({"size": "1", "identity": "x", "schedule": {"timeZone": "UTC"}, "listeners": [b, c], "class": "fast", "owner": {"name": "shop"}})
    );
    apply_status("v2", json!({"note": "n"}))?;
    let last = apply("v2", "tuner", json!({"listeners": [c]})).await?;
    assert_eq!(last["spec"], json!({"size": "1", "identity": "x", "listeners": [c]}));
    assert_eq!(last["status"], json!({"note": "n"}));
    Ok(())
}

//! An operator's upgrade as a pipeline runs it: check the new CRDs, preview, migrate all, and check again.

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_harness::{
    MIGRATIONS,
    widgets::{Widgets, version},
};

use crate::fixture::{Cluster, assert_mentions};

fn manifest(widgets: Widgets, versions: &[Value]) -> Value {
    let names = json!({"plural": widgets.plural, "kind": widgets.kind()});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": widgets.crd_name()},
        "spec": {"group": "example.test", "scope": "Namespaced", "names": names, "versions": versions},
    })
}

/// The exit status, and each CRD's finding.
async fn check(cluster: &Cluster, manifests: &[Value]) -> Result<(Option<i32>, Value)> {
    let documents: Vec<_> = manifests.iter().map(Value::to_string).collect();
    std::fs::create_dir_all(cluster.path("new/crds"))?;
    std::fs::write(cluster.path("new/crds/all.yaml"), documents.join("\n---\n"))?;
    let ran = cluster.trimtab(&["migrate", "--check", "-Rf", "new", "-o", "json"]).await?;
    Ok((ran.status, serde_json::from_str(&ran.stdout).unwrap_or(ran.stderr.into())))
}

#[tokio::test]
async fn a_check_says_what_to_migrate_and_passes_once_all_is_migrated() -> Result<()> {
    let cluster = Cluster::start().await?;
    let widgets = cluster.widgets(3).await?;
    let gadgets = Widgets::outdated(&cluster, "gadgets", 2).await?;
    let only = |name| [version(name, true, &["colour"])];
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "a"}});
    let mut moved = manifest(gadgets, &only("v2"));
    moved["spec"]["scope"] = "Cluster".into();
    let mut misspelt = manifest(gadgets, &only("v2"));
    misspelt["metadata"]["lables"] = json!({});
    let mut twin = manifest(Widgets { plural: "twins", ..widgets }, &only("v1"));
    twin["spec"]["names"]["kind"] = "Widget".into();
    let writes = cluster.writes_to(&["widgets", "gadgets", "storagemigrations"]).await?;
    let crd = widgets.crd().await?;

    for (new, status, verdict, words) in [
        (
            manifest(widgets, &only("v2")),
            1,
            "MigrateFirst",
            "`trimtab migrate widgets.example.test`",
        ),
        (manifest(widgets, &only("v3")), 1, "UpgradeInSteps", "drops v2, the storage version"),
        (misspelt, 1, "Refused", "lables"),
        (twin, 1, "Refused", "widgets.example.test has one of its names"),
        (moved, 1, "Refused", "spec.scope"),
        (manifest(Widgets { plural: "gizmos", ..widgets }, &only("v1")), 0, "New", ""),
    ] {
        let (ended, findings) = check(&cluster, &[account.clone(), new]).await?;
        assert_eq!((ended, &findings[0]["verdict"]), (Some(status), &json!(verdict)), "{findings}");
        assert_mentions(&findings[0]["message"].to_string(), words);
    }
    assert_eq!(check(&cluster, &[account]).await?.0, Some(2));
    let narrower = [version("v1", false, &["colour"]), version("v2", true, &[])];
    let (status, findings) = check(&cluster, &[manifest(widgets, &narrower)]).await?;
    assert_eq!(
        (status, &findings[0]["fieldsAtRisk"][0]["field"]),
        (Some(0), &json!("spec.colour"))
    );

    assert_mentions(&cluster.succeeds("status").await?, "trimtab migrate gadgets.example.test");
    let preview: Value =
        serde_json::from_str(&cluster.succeeds("migrate --dry-run -o json").await?)?;
    let expected = json!({"resource": "widgets.example.test", "storedVersions": ["v1", "v2"], "storageVersion": "v2", "objects": 3, "fieldsAtRisk": []});
    assert_eq!((&preview[0]["objects"], &preview[1]), (&json!(2), &expected));
    assert_eq!(cluster.writes_to(&["widgets", "gadgets", "storagemigrations"]).await?, writes);
    assert_eq!(widgets.crd().await?, crd);

    let _host = cluster.host().await?;
    let ran = cluster.trimtab(&["migrate", "--all"]).await?;
    assert_eq!(ran.status, Some(0), "{}", ran.stderr);
    assert_mentions(&ran.stderr, "widgets.example.test: 3 changed, 0 unchanged");
    assert_eq!((widgets.in_etcd()?, gadgets.in_etcd()?), ("v2: 3".into(), "v2: 2".into()));
    assert!(!cluster.succeeds("status").await?.contains("NeedsMigration"));
    let upgrade = [manifest(widgets, &only("v2")), manifest(gadgets, &only("v2"))];
    assert_eq!(check(&cluster, &upgrade).await?.0, Some(0));

    // A client that still writes v1 leaves an object that could not be applied after the upgrade.
    cluster.apply(&widgets.collection("v1"), "laggard", &widgets.object("v1", 9, "red")).await?;
    let (status, findings) = check(&cluster, &upgrade).await?;
    assert_eq!(status, Some(1));
    assert_mentions(&findings[0]["message"].to_string(), "laggard last wrote default/w-00009");
    let ran = cluster.trimtab(&["migrate", "widgets", "gadgets", "widget"]).await?;
    assert_mentions(&ran.stderr, "widgets.example.test: 1 changed, 3 unchanged");
    assert_mentions(&ran.stderr, "gadgets.example.test: 0 changed, 2 unchanged");
    assert_eq!(cluster.list(MIGRATIONS).await?.len(), 4);
    assert_eq!(check(&cluster, &upgrade).await?.0, Some(0));
    Ok(())
}

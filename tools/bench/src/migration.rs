//! Objects a second, beside Kubernetes' own migrator and a bare loop. Each gets objects of its own.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch},
};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use trimtab_harness::{
    ControlPlane, MIGRATIONS, Setup, condition, until_within,
    widgets::{self, GROUP, Widgets},
};

use crate::{Target, cluster, host, median, report, slow_link};

const OBJECTS: usize = 5_000;
const ROUNDS: usize = 3;
const GATES: &str = "--feature-gates=StorageVersionMigrator=true,InformerResourceVersion=true";
const API_SERVER: &[&str] = &[GATES, "--runtime-config=storagemigration.k8s.io/v1alpha1=true"];
const THEIRS: &str = "/apis/storagemigration.k8s.io/v1alpha1/storageversionmigrations";

async fn succeeded(plane: &ControlPlane, collection: &str, name: &str) -> Result<()> {
    until_within(Duration::from_secs(900), name, async || {
        let migration = plane.get(collection, name).await?;
        ensure!(condition(&migration, "Succeeded")["status"] == "True", "{migration}");
        Ok(())
    })
    .await
}

pub async fn by_trimtab(widgets: Widgets<'_>) -> Result<Instant> {
    let started = Instant::now();
    widgets.migrate(widgets.plural, json!({})).await?;
    succeeded(widgets.plane, MIGRATIONS, widgets.plural).await.map(|()| started)
}

async fn by_kubernetes(widgets: Widgets<'_>) -> Result<Instant> {
    let (plane, name) = (widgets.plane, widgets.plural);
    // The controller manager looks for new resources every 30 seconds.
    tokio::time::sleep(Duration::from_secs(35)).await;
    plane.create(THEIRS, &json!({"metadata": {"name": name}, "spec": {"resource": {"group": GROUP, "version": "v2", "resource": name}}})).await?;
    // It starts once its cache has seen a later write. Its time counts only from there.
    let mut nudges = 0;
    until_within(Duration::from_secs(300), "Kubernetes' migrator to start", async || {
        nudges += 1;
        plane
            .patch(
                &widgets.collection("v2"),
                &widgets::name(0),
                json!({"spec": {"colour": nudges.to_string()}}),
            )
            .await?;
        ensure!(condition(&plane.get(THEIRS, name).await?, "Running")["status"] == "True");
        Ok(())
    })
    .await?;
    let started = Instant::now();
    succeeded(plane, THEIRS, name).await.map(|()| started)
}

async fn by_bare_loop(widgets: Widgets<'_>) -> Result<Instant> {
    let resource = ApiResource::from_gvk_with_plural(
        &GroupVersionKind::gvk(GROUP, "v2", &widgets.kind()),
        widgets.plural,
    );
    let (api, started) = (
        Api::<DynamicObject>::namespaced_with(widgets.plane.client.clone(), "default", &resource),
        Instant::now(),
    );
    let (params, nothing) = (Default::default(), Patch::<Value>::Merge(json!({})));
    let patches = stream::iter(api.list_metadata(&Default::default()).await?)
        .map(async |object| api.patch_metadata(&object.name_any(), &params, &nothing).await);
    patches.buffer_unordered(32).try_for_each(async |_| Ok(())).await?;
    Ok(started)
}

async fn rate(
    plane: &ControlPlane,
    plural: &str,
    migrate: impl AsyncFn(Widgets) -> Result<Instant>,
) -> Result<f64> {
    let widgets = Widgets::outdated(plane, plural, OBJECTS).await?;
    // Time for the API server to adopt the version.
    tokio::time::sleep(Duration::from_secs(2)).await;
    let seconds = migrate(widgets).await?.elapsed().as_secs_f64();
    ensure!(widgets.in_etcd()? == format!("v2: {OBJECTS}"), "not everything was migrated");
    Ok(OBJECTS as f64 / seconds)
}

pub async fn nearby() -> Result<()> {
    let plane =
        cluster(Setup { api_server: API_SERVER, controller_manager: &[GATES], ..Setup::default() })
            .await?;
    let _host = host(&plane, &[]).await?;
    let (mut ours, mut theirs, mut bare) = (Vec::new(), Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        ours.push(
            rate(&plane, &format!("our{round}s"), async |widgets| by_trimtab(widgets).await)
                .await?,
        );
        theirs.push(
            rate(&plane, &format!("their{round}s"), async |widgets| by_kubernetes(widgets).await)
                .await?,
        );
        bare.push(
            rate(&plane, &format!("bare{round}s"), async |widgets| by_bare_loop(widgets).await)
                .await?,
        );
    }
    let [ours, theirs, bare] = [ours, theirs, bare].map(median);
    report(
        "migrating 5,000 objects",
        format!("{ours:.0}/s; Kubernetes {theirs:.0}/s"),
        ours / theirs,
        "×",
        Target::AtLeast(1.5),
    );
    report("the same", format!("a bare loop {bare:.0}/s"), ours / bare, "×", Target::AtLeast(0.9));
    Ok(())
}

pub async fn distant() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("https://{}", listener.local_addr()?);
    let plane = ControlPlane::start(Setup {
        api_server: API_SERVER,
        controller_manager: &[GATES, "--master", &url],
        ..Setup::default()
    })
    .await?;
    let link = tokio::spawn(slow_link::serve(listener, plane.api_port, Duration::from_millis(20)));
    plane.install_crds(&crate::trimtab()?).await?;
    plane.write_kubeconfig("distant", |config| {
        config["clusters"][0]["cluster"]["server"] = url.into()
    })?;
    let _host = host(&plane, &["--kubeconfig", "distant"]).await?;
    let ours = rate(&plane, "ours", async |widgets| by_trimtab(widgets).await).await?;
    let theirs = rate(&plane, "theirs", async |widgets| by_kubernetes(widgets).await).await?;
    link.abort();
    report(
        "the same, 20 ms away",
        format!("{ours:.0}/s; Kubernetes {theirs:.0}/s"),
        ours / theirs,
        "×",
        Target::AtLeast(5.0),
    );
    Ok(())
}

//! Generates `placement` requests.

use proptest::{option, prelude::*, sample::select};
use serde_json::json;

use super::{COPY_KINDS, Object, Request, StandbyPlacement};
use crate::{
    Pairs,
    generate::{Generate, context, meta, one_of},
};

impl Generate for StandbyPlacement {
    const OPAQUE_FIELDS: &'static [&'static str] = &["manifest"];

    fn requests() -> BoxedStrategy<Request> {
        const KINDS: &[(&str, &str)] = &[
            ("", "ConfigMap"),
            ("", "Secret"),
            ("", "Service"),
            ("", "PersistentVolumeClaim"),
            ("", "Pod"),
            ("apps", "Deployment"),
            ("apps", "StatefulSet"),
            ("apps", "ReplicaSet"),
            ("apps", "DaemonSet"),
            ("batch", "Job"),
            ("batch", "CronJob"),
            ("autoscaling", "HorizontalPodAutoscaler"),
            ("generated.example.test", "Database"),
            ("generated.example.test", "Deployment"),
        ];
        let owner =
            option::weighted(0.2, one_of(&["Deployment.apps", "Database.generated.example.test"]));
        (context(), meta(""), select(KINDS), meta("shop"), owner, option::of(0..3_u32))
            .prop_map(|(mut context, standby, (group, kind), meta, owner, replicas)| {
                context.extra = Pairs::from_iter([(COPY_KINDS, String::new())]);
                let api_version = format!("{group}/v1");
                let mut manifest = json!({
                    "apiVersion": api_version.trim_start_matches('/'),
                    "kind": kind,
                    "metadata": {"name": meta.name, "namespace": meta.namespace},
                });
                if !matches!(kind, "ConfigMap" | "Secret") {
                    manifest["spec"] =
                        replicas.map_or(json!({}), |replicas| json!({"replicas": replicas}));
                }
                let object = Object {
                    group: group.into(),
                    kind: kind.into(),
                    meta,
                    owner,
                    manifest: manifest.into(),
                };
                Request { context, standby, object }
            })
            .boxed()
    }
}

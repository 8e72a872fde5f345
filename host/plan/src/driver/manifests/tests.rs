//! Reading ConfigMaps as people fill them.

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{from_value, json};

use super::*;

fn read_with(data: Value, mut source: Value, variables: Value) -> Result<ReadManifests, String> {
    let config_map: ConfigMap = from_value(json!({"data": data})).unwrap();
    source["configMap"] = "m".into();
    let spec = from_value(json!({"manifests": [source], "variables": variables})).unwrap();
    read(&spec, |_| Some(&config_map)).map_err(|cause| cause.message)
}

fn read_keys(data: Value, variables: Value) -> Result<Vec<Manifest>, String> {
    Ok(read_with(data, json!({}), variables)?.objects)
}

fn document(api_version: &str, kind: &str) -> String {
    format!("apiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: a\n")
}

#[test]
fn files_as_people_keep_them_are_read_and_ordered() {
    let many = format!(
        "# a comment\n---\n{}--- # another\n\n---\n{}...\n---\nnull\n",
        document("a.test/v1", "Thing"),
        document("apps/v1", "DaemonSet")
    );
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}]});
    let data = json!({
        "a.yaml": format!("\u{feff}{}", many.replace('\n', "\r\n")),
        "b": document("storage.k8s.io/v1", "CSIDriver") + "mode: 0644\nflag: yes\n",
        "c.json": list.to_string(),
        "license.yaml": document("v1", "ServiceAccount"),
        "empty.yaml": "",
        "kustomization.yaml": "resources: [a.yaml]",
        "LICENSE": "Copyright: all: rights",
    });
    let all = read_keys(data, json!({})).unwrap();
    assert_eq!(
        all.iter().map(Manifest::kind).collect::<Vec<_>>(),
        ["Namespace", "ServiceAccount", "CSIDriver", "DaemonSet", "Thing"]
    );
    assert_eq!(
        (&all[2].object["mode"], &all[2].object["flag"], all[3].namespace()),
        (&json!(420), &json!(true), "kube-system")
    );
}

#[test]
fn variables_fill_declared_names_in_string_values_and_nothing_else() {
    let text = document("v1", "ConfigMap") + "data:\n  ${A}: 'x${A}y ${B} ${HOME} $A ${'\n";
    let all = read_keys(json!({"k": text}), json!({"A": "\"\nkind: Secret", "B": "${A}"})).unwrap();
    assert_eq!(
        (all[0].kind(), &all[0].object["data"]),
        ("ConfigMap", &json!({"${A}": "x\"\nkind: Secrety ${A} ${HOME} $A ${"}))
    );
}

#[test]
fn a_mistake_names_its_config_map_key_and_document() {
    for (second, words) in [
        ("a: [\n".into(), "line 6"),
        ("kind: Pod\n".into(), "no apiVersion"),
        ("just text\n".into(), "not a Kubernetes object"),
        (document("../v1", "Pod"), "not a legal apiVersion"),
        (
            document("v1", "Pod") + "spec: {}\n",
            "defined differently in ConfigMap m, key k, document 1",
        ),
    ] {
        let error =
            read_keys(json!({"k": format!("{}---\n{second}", document("v1", "Pod"))}), json!({}))
                .unwrap_err();
        assert!(
            error.starts_with("ConfigMap m, key k, document 2: ") && error.contains(words),
            "{error}"
        );
    }
}

#[test]
fn keys_that_are_plainly_no_manifests_are_listed_and_broken_manifests_are_refused() {
    let set = document("apps/v1", "DaemonSet");
    let others = json!({
        "install.sh": format!("kubectl apply -f - <<EOF\n{set}EOF\n"),
        "deploy": format!("#!/bin/sh\ncat <<EOF\n{set}EOF\n"),
        "sidecar.patch": "      - name: sidecar\n",
        "OWNERS": "approvers: [a]",
        "notes.txt": "See: the: manual",
        "Chart.yaml": "apiVersion: v2\nname: a",
        "values.yaml": "kind: DaemonSet",
        "test-driver.yaml": "DriverInfo: {Name: a}",
        "operations.json": r#"[{"op": "remove", "path": "/spec"}]"#,
        "node-patch.yaml": format!("{set}spec: {{minReadySeconds: 1}}"),
        "tolerate.yaml": format!("{set}spec: {{minReadySeconds: 2}}"),
        "kustomization.yaml": "patches: [{path: tolerate.yaml}]",
    });
    let mut data = others.clone();
    data["z.yaml"] = set.as_str().into();
    data["job-patch-webhook.yaml"] = document("batch/v1", "Job").into();
    let read = read_with(data, json!({}), json!({})).unwrap();
    assert_eq!(
        Vec::from_iter(read.objects.iter().map(|it| &it.source)),
        ["m/z.yaml", "m/job-patch-webhook.yaml"]
    );
    for key in others.as_object().unwrap().keys() {
        assert!(read.skipped.iter().any(|line| line.contains(&format!("key {key}:"))), "{key}");
    }

    for (key, text) in [
        ("node", format!("{set}spec: [\n")),
        ("node.yaml", "<html>Not Found</html>".into()),
        ("node.yaml", "metadata: {name: a}\nspec: {}".into()),
        ("node.yaml", "- {apiVersion: v1, kind: Pod}".into()),
    ] {
        assert!(read_keys(json!({key: text}), json!({})).is_err(), "{text}");
    }
}

#[test]
fn a_key_that_held_objects_and_now_holds_something_else_prunes_nothing() {
    let read = read_with(json!({"node.yaml": "404: Not Found"}), json!({}), json!({})).unwrap();
    let from = |source: &str| [Installed { source: Some(source.into()), ..Installed::default() }];
    assert!(read.check_against(&from("m/other.yaml")).is_ok());
    let refusal = read.check_against(&from("m/node.yaml")).unwrap_err();
    assert!(refusal.message.contains("key node.yaml"), "{refusal}");
}

#[test]
fn selectors_leave_out_keys_and_objects_and_mark_what_is_only_created() {
    let both = format!("{}---\n{}", document("batch/v1", "Job"), document("v1", "ConfigMap"));
    let data =
        json!({"node-windows.yaml": "kind: [", "a.yaml": both, "b.yaml": document("v1", "Secret")});
    let source = json!({
        "exclude": [{"key": "*-windows.yaml"}, {"kind": "job", "name": "?"}, {"kind": "Secret", "name": "b"}],
        "createOnly": [{"key": "a.*", "kind": "ConfigMap"}],
    });
    let read = read_with(data, source, json!({})).unwrap();
    let found = Vec::from_iter(read.objects.iter().map(|it| (it.kind(), it.is_create_only)));
    assert_eq!(found, [("ConfigMap", true), ("Secret", false)]);
    assert_eq!(read.skipped.len(), 2);
}

#[test]
fn hooks_are_ordered_around_the_workloads_or_skipped() {
    let hook = |kind: &str, name: &str, events: &str, weight: &str| {
        let api_version = match kind {
            "Job" => "batch/v1",
            "CSIDriver" => "storage.k8s.io/v1",
            _ => "v1",
        };
        let annotations = json!({"helm.sh/hook": events, "helm.sh/hook-weight": weight});
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "annotations": annotations}})
    };
    let objects = json!({"kind": "List", "items": [
        hook("Job", "migrate", "post-install, pre-upgrade", ""),
        hook("Job", "uninstall", "pre-delete", ""),
        hook("Pod", "", "test-success", ""),
        hook("Job", "undo", "post-rollback,post-delete", ""),
        hook("Job", "second", "pre-upgrade,pre-rollback", "10"),
        hook("Job", "first", "pre-install", "9"),
        hook("ServiceAccount", "of-first", "pre-install", "9"),
        hook("CSIDriver", "registration", "post-install", ""),
    ]});
    let data =
        json!({"all.yaml": objects.to_string(), "set.yaml": document("apps/v1", "DaemonSet")});
    let read = read_with(data, json!({}), json!({})).unwrap();
    let names = Vec::from_iter(read.objects.iter().map(Manifest::name));
    assert_eq!(names, ["of-first", "first", "second", "registration", "a", "migrate"]);
    assert_eq!(read.skipped.len(), 3);
    assert_eq!(
        read.skipped[0],
        "Job uninstall in ConfigMap m, key all.yaml: it is a pre-delete hook"
    );
}

#[test]
fn what_kubectl_reads_is_read_but_a_missing_separator_is_refused() {
    let account =
        |name| json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}});
    let data = json!({
        "a.yaml": document("v1", "Secret") + "  labels:\n    app: first\n    app: last\n",
        "b.json": format!("{}\n{}\n", account("b"), account("c")),
        "c.yaml": "{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: d}}]}",
        "dispatcher.yaml": account("b").to_string(),
        "job-patch.yaml": format!("{}\n---\n{}", account("b"), account("e")),
    });
    let read = read_with(data, json!({}), json!({})).unwrap();
    assert_eq!(Vec::from_iter(read.objects.iter().map(Manifest::name)), ["a", "b", "c", "d", "e"]);
    assert_eq!(
        (&read.objects[0].object["metadata"]["labels"]["app"], read.skipped.len()),
        (&json!("last"), 0)
    );

    let joined = document("v1", "Secret") + &document("v1", "Pod");
    assert!(read_keys(json!({"a.yaml": joined}), json!({})).unwrap_err().contains("duplicate"));
}

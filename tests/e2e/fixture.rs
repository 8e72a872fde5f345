use std::{
    ops::Deref,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use trimtab_harness::{
    ControlPlane, HOST_USER, Host, MIGRATIONS, POLICIES, Setup, condition, faulty_link::FaultyLink,
    test_plugin, widgets::Widgets,
};

pub const CLAIMS: &str = "/api/v1/namespaces/default/persistentvolumeclaims";
pub const HOST_CONFIG_MAPS: &str = "/api/v1/namespaces/trimtab-system/configmaps";

/// The binary under test: `TRIMTAB_BIN`, an absolute path, or the one that cargo built.
pub fn trimtab() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
        std::env::var_os("TRIMTAB_BIN").unwrap_or(env!("CARGO_BIN_EXE_trimtab").into()).into()
    });
    &BINARY
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// A path among other projects' unmodified files. A test that needs one is ignored, and its name starts
/// with `outside_`, by which `make test` finds it when `TRIMTAB_OUTSIDE` is set.
pub fn outside(path: &str) -> Result<PathBuf> {
    let folder = std::env::var_os("TRIMTAB_OUTSIDE");
    Ok(Path::new(&folder.context("set TRIMTAB_OUTSIDE; CONTRIBUTING.md says to what")?).join(path))
}

pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl TryFrom<std::process::Output> for Ran {
    type Error = anyhow::Error;

    fn try_from(output: std::process::Output) -> Result<Self> {
        Ok(Self {
            status: output.status.code(),
            stdout: String::from_utf8(output.stdout)?,
            stderr: String::from_utf8(output.stderr)?,
        })
    }
}

/// A control plane with trimtab's CRDs and roles. Its hosts may touch the group `example.test`, and
/// whatever else a test grants.
pub struct Cluster(ControlPlane);

impl Deref for Cluster {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.0
    }
}

impl Cluster {
    pub async fn start() -> Result<Self> {
        Self::start_with(Setup::default()).await
    }

    pub async fn start_with(setup: Setup<'_>) -> Result<Self> {
        let plane = ControlPlane::start(setup).await?;
        plane.install_crds(trimtab()).await?;
        plane.install_roles()?;
        plane.grant("*", "*.example.test").await?;
        Ok(Self(plane))
    }

    pub async fn host(&self) -> Result<Host> {
        self.host_with(&[]).await
    }

    pub async fn host_with(&self, flags: &[&str]) -> Result<Host> {
        let as_host: &[&str] =
            if flags.contains(&"--kubeconfig") { &[] } else { &["--kubeconfig", "host"] };
        self.start_host(trimtab(), &[&["--migration-settle", "1s"], as_host, flags].concat()).await
    }

    /// Writes `faulty`: the host's kubeconfig, by way of `link`.
    pub async fn write_kubeconfig_through(&self, link: &FaultyLink) -> Result<()> {
        let url = link.lead_to(self).await?;
        self.write_kubeconfig("faulty", |config| {
            config["clusters"][0]["cluster"]["server"] = url.into();
            config["users"][0]["user"]["as"] = HOST_USER.into();
        })
    }

    /// Runs a command off this thread, which serves the webhook and plays the kubelet.
    pub async fn trimtab(&self, args: &[&str]) -> Result<Ran> {
        let mut command = self.command(trimtab());
        command.args(args);
        if args.contains(&"watch") {
            command.args(["--timeout", "2m"]);
        }
        tokio::task::spawn_blocking(move || command.output()).await??.try_into()
    }

    /// The output of a command that must succeed. `line` is split at spaces.
    pub async fn succeeds(&self, line: &str) -> Result<String> {
        let ran = self.trimtab(&line.split(' ').collect::<Vec<_>>()).await?;
        assert_eq!(ran.status, Some(0), "{line}: {}", ran.stderr);
        Ok(ran.stdout)
    }

    /// Applies files of CRDs, and waits until they are served.
    pub async fn apply_crds(&self, files: &[PathBuf]) -> Result<()> {
        for file in files.iter().filter_map(|file| file.to_str()) {
            self.kubectl(&["apply", "--server-side", "-f", file])?;
            trimtab_harness::until(file, async || {
                self.kubectl(&["wait", "--for=condition=Established", "-f", file])
            })
            .await?;
        }
        Ok(())
    }

    /// Lets the user `limited` lead, and do anything with `resources` too. Returns its kubeconfig.
    pub fn limited_user(&self, resources: &str) -> Result<&'static str> {
        let resources = &format!("{resources},leases.coordination.k8s.io");
        let role = trimtab_engine::Digest::of(resources.as_bytes());
        self.kubectl(&["create", "clusterrole", role.hex(), "--verb=*", "--resource", resources])?;
        self.kubectl(&[
            "create",
            "clusterrolebinding",
            role.hex(),
            "--clusterrole",
            role.hex(),
            "--user=limited",
        ])?;
        self.write_kubeconfig("limited", |config| {
            config["users"][0]["user"]["as"] = "limited".into()
        })?;
        Ok("limited")
    }

    /// How many requests to change these resources the API server has had, from anyone.
    pub async fn writes_to(&self, resources: &[&str]) -> Result<f64> {
        let mut count = 0.0;
        for resource in resources {
            let resource = format!(",resource=\"{resource}\"");
            for verb in ["POST", "PUT", "PATCH", "APPLY", "DELETE"] {
                count += self
                    .metric("apiserver_request_total", &[&resource, &format!("verb=\"{verb}\"")])
                    .await?;
            }
        }
        Ok(count)
    }

    pub async fn widgets(&self, count: usize) -> Result<Widgets<'_>> {
        Widgets::outdated(self, "widgets", count).await
    }

    pub async fn create_policy(&self, name: &str, spec: Value) -> Result<()> {
        self.create_ours(POLICIES, "DecisionPolicy", name, spec).await
    }

    pub async fn edit(&self, collection: &str, name: &str, spec: Value) -> Result<()> {
        self.patch(collection, name, json!({"spec": spec})).await.map(drop)
    }

    /// Replaces the file in one step, as a deployment tool would.
    pub fn write_plugin(&self, name: &str, bytes: &[u8]) -> Result<()> {
        std::fs::create_dir_all(self.plugin_dir())?;
        std::fs::write(self.path("incoming"), bytes)?;
        Ok(std::fs::rename(self.path("incoming"), self.plugin_dir().join(name))?)
    }

    pub async fn put_plugin_config_map(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let data = json!({"plugin.wasm": BASE64_STANDARD.encode(bytes)});
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "binaryData": data});
        self.apply(HOST_CONFIG_MAPS, "test", &object).await.map(drop)
    }

    /// Creates the promotion policy `unruly`, with `spec` besides its plugin and mode.
    pub async fn unruly_policy(&self, mode: &str, mut spec: Value) -> Result<()> {
        self.write_plugin("unruly.wasm", test_plugin("unruly"))?;
        (spec["decision"], spec["plugin"]) = ("promotion".into(), "file:unruly.wasm".into());
        spec["settings"] = json!({"mode": mode});
        self.create_policy("unruly", spec).await
    }

    /// The migration, once it has succeeded or failed, which must be as `phase` says.
    pub async fn ended(&self, name: &str, phase: &str) -> Result<Value> {
        let migration =
            self.wait_for(MIGRATIONS, name, |m| m["status"]["finishedAt"].is_string()).await?;
        assert_eq!(migration["status"]["phase"], phase, "{:#}", migration["status"]);
        assert_eq!(condition(&migration, phase)["status"], "True");
        assert_eq!(condition(&migration, "Running")["status"], "False");
        Ok(migration)
    }

    /// The migration, once it has rewritten at least `count` objects.
    pub async fn progressed(&self, name: &str, count: i64) -> Result<Value> {
        self.wait_for(MIGRATIONS, name, |m| m["status"]["rewritten"].as_i64() >= Some(count)).await
    }

    /// Runs a small migration of something else to its end: proof that the host has been working,
    /// for tests that then show what it has left alone.
    pub async fn let_the_host_work(&self, name: &str) -> Result<()> {
        self.grant("list patch", "namespaces").await?;
        let spec = json!({"resource": {"resource": "namespaces"}, "maxObjectsPerSecond": 2});
        self.create_ours(MIGRATIONS, "StorageMigration", name, spec).await?;
        self.ended(name, "Succeeded").await.map(drop)
    }
}

pub fn claim(name: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}})
}

pub fn owned_by(mut object: Value, owner: &Value) -> Value {
    let metadata = &owner["metadata"];
    object["metadata"]["ownerReferences"] = json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"], "controller": true}]);
    object
}

/// The message of the object's `Ready` condition.
pub fn message(object: &Value) -> &str {
    condition(object, "Ready")["message"].as_str().unwrap_or_default()
}

#[track_caller]
pub fn assert_mentions(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in: {text}");
}

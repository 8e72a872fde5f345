//! A whole one-node cluster: a control plane with a real scheduler, kubelet and containerd.
//!
//! It needs root, and lives in network, mount and PID namespaces of its own, so it reaches nothing
//! outside and ends with its process.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{
    ControlPlane, Setup,
    binaries::{self, succeed},
    condition,
    process::Process,
};

/// The address of the Service `kubernetes`.
pub(crate) const API_SERVICE: &str = "10.96.0.1";
const ADDRESS: &str = "192.0.2.1";
const PACKAGES: &str =
    "containerd runc containernetworking-plugins iptables iproute2 busybox-static";
/// The kubelet insists on these. Private files stand in for them, so the machine's own stay as they are.
const KERNEL_SETTINGS: [(&str, u32); 6] = [
    ("vm/overcommit_memory", 1),
    ("vm/panic_on_oom", 0),
    ("kernel/panic", 10),
    ("kernel/panic_on_oops", 1),
    ("kernel/keys/root_maxkeys", 1_000_000),
    ("kernel/keys/root_maxbytes", 25_000_000),
];

pub struct Node {
    _processes: [Process; 2],
    pub plane: ControlPlane,
}

fn shell(script: &str) -> Result<()> {
    succeed(Command::new("sh").args(["-euc", script]))
}

fn is_isolated() -> bool {
    std::process::id() == 1
}

/// Runs the calling test again, inside new namespaces. False if this is that second run.
pub fn ran_isolated(tools: &[&str]) -> Result<bool> {
    if is_isolated() {
        return Ok(false);
    }
    ensure!(shell(r#"test "$(id -u)" = 0"#).is_ok(), "a real node needs root");
    if shell(&format!(
        "test $(dpkg-query -W -f '${{Status}}\\n' {PACKAGES} | grep -c ' installed') = 6"
    ))
    .is_err()
    {
        shell(&format!(
            "apt-get -qq update; DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends {PACKAGES}"
        ))?;
    }
    // Nothing can be fetched from inside.
    binaries::folder()?;
    tools.iter().chain(&["kubelet"]).try_for_each(|tool| binaries::tool(tool).map(drop))?;
    let (folder, test) =
        (tempfile::tempdir()?, std::thread::current().name().unwrap_or_default().to_owned());
    let mut unshare = Command::new("unshare");
    unshare
        .args(["--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"])
        .arg(std::env::current_exe()?);
    let output = unshare
        .args(["--include-ignored", "--exact", &test])
        .env("TMPDIR", folder.path())
        .output()?;
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success() && said.contains(" 1 passed"), "{said}");
    Ok(true)
}

impl Node {
    /// It has the images `localhost/sleep:1`, `:2` and `:3`.
    pub async fn start(api_server: &[&str]) -> Result<Self> {
        ensure!(is_isolated(), "a node changes the network, so call ran_isolated first");
        shell(&format!(
            "ip link set lo up; ip link add node0 type bridge; ip link set node0 up
             ip addr add {ADDRESS}/24 dev node0; ip addr add {API_SERVICE}/32 dev node0
             for folder in /run /var/lib /var/log; do mount -t tmpfs tmpfs $folder; done"
        ))?;
        for (number, (setting, value)) in KERNEL_SETTINGS.iter().enumerate() {
            shell(&format!(
                "echo {value} >/run/setting{number}; mount --bind /run/setting{number} /proc/sys/{setting}"
            ))?;
        }
        shell("mount --make-rshared /")?;

        let flags = [
            &["--bind-address=0.0.0.0", "--kubelet-preferred-address-types=InternalIP"],
            api_server,
        ]
        .concat();
        let mut plane =
            ControlPlane::start(Setup { api_server: &flags, ..Setup::default() }).await?;
        plane.spawn(
            "kube-scheduler",
            "--kubeconfig kubeconfig --leader-elect=false --secure-port 0",
            &[],
        )?;
        // In place of kube-proxy.
        shell(&format!(
            "iptables-legacy -t nat -A PREROUTING -d {API_SERVICE} -p tcp --dport 443 -j DNAT --to-destination {ADDRESS}:{}",
            plane.api_port
        ))?;
        write_configuration(&plane)?;

        let start = |program: &Path, flags: &str, log: &str| {
            let mut command = plane.command(program);
            command.env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").args(flags.split(' '));
            Process::start(command, plane.path(log))
        };
        let containerd =
            start("/usr/bin/containerd".as_ref(), "-c containerd.toml", "containerd.log")?;
        let flags = format!(
            "--config kubelet.json --kubeconfig kubeconfig --hostname-override node --node-ip {ADDRESS}"
        );
        let kubelet = start(&binaries::tool("kubelet")?, &flags, "kubelet.log")?;
        let node = Self { _processes: [kubelet, containerd], plane };
        let image = sleeping_image(&node.plane)?;
        crate::until("containerd to take an image", async || node.import(&image)).await?;
        node.plane
            .wait_for("/api/v1/nodes", "node", |node| condition(node, "Ready")["status"] == "True")
            .await?;
        Ok(node)
    }

    pub fn import(&self, archive: &Path) -> Result<()> {
        self.plane
            .run(
                "/usr/bin/ctr".as_ref(),
                &["-n", "k8s.io", "images", "import", &archive.to_string_lossy()],
            )
            .map(drop)
    }
}

fn write_configuration(plane: &ControlPlane) -> Result<()> {
    let ipam = json!({"type": "host-local", "subnet": "198.51.100.0/24"});
    let network = json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "ipam": ipam}]});
    let containerd = format!(
        r#"version = 2
        root = {:?}
        [plugins."io.containerd.internal.v1.opt"]
        path = "/run/opt"
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "localhost/sleep:1"
        restrict_oom_score_adj = true
        cni = {{ bin_dir = "/usr/lib/cni", conf_dir = {:?} }}"#,
        plane.path("containerd"),
        plane.path("cni"),
    );
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "volumePluginDir": "/run/volume-plugins",
        "failSwapOn": false,
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "evictionHard": {"memory.available": "1Mi"},
        "imageGCHighThresholdPercent": 100,
        "makeIPTablesUtilChains": false,
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
    });
    fs::create_dir(plane.path("cni"))?;
    for (name, content) in [
        ("cni/pods.conflist", network.to_string()),
        ("containerd.toml", containerd),
        ("kubelet.json", kubelet.to_string()),
    ] {
        fs::write(plane.path(name), content)?;
    }
    Ok(())
}

fn sleeping_image(plane: &ControlPlane) -> Result<std::path::PathBuf> {
    let run = |script: &str| plane.run("/bin/sh".as_ref(), &["-euc", script]);
    let sum = run(
        "mkdir -p image/bin; cp /bin/busybox image/bin/sleep; tar -C image -cf layer.tar .; sha256sum <layer.tar",
    )?;
    let rootfs = json!({"type": "layers", "diff_ids": [format!("sha256:{}", &sum[..64])]});
    let architecture =
        std::env::consts::ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64");
    let config = json!({"architecture": architecture, "os": "linux", "config": {"Cmd": ["/bin/sleep", "1000000"]}, "rootfs": rootfs});
    let tags = [1, 2, 3].map(|tag| format!("localhost/sleep:{tag}"));
    fs::write(plane.path("config.json"), config.to_string())?;
    fs::write(
        plane.path("manifest.json"),
        json!([{"Config": "config.json", "RepoTags": tags, "Layers": ["layer.tar"]}]).to_string(),
    )?;
    run("tar -cf sleep.tar manifest.json config.json layer.tar")?;
    Ok(plane.path("sleep.tar"))
}

//! Reads about the revision that a rollout replaces.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::{apps::v1::ControllerRevision, core::v1::ConfigMap};
use kube::{Api, Client, ResourceExt};
use tokio::time::Instant;
use trimtab_plan::{
    Cause,
    rollout::{
        config_maps,
        workload::{Template, Workload},
    },
};
use trimtab_runtime::error::failure;

/// How long a search for ConfigMaps stands. It is shorter than the plan's poll, so that each poll looks.
const SEARCH_STANDS: Duration = Duration::from_secs(8);

/// The revision that was last asked for. A revision never changes, so it is read once.
#[derive(Default)]
pub(super) struct PreviousRevision {
    name: String,
    template: Template,
    search: Option<Search>,
    /// A revision's name, the generation of the workload when it was read, and its number.
    numbered: Option<(String, Option<i64>, Option<i64>)>,
}

struct Search {
    time: Instant,
    wanted: Vec<String>,
    missing: Result<Vec<String>, Cause>,
}

impl PreviousRevision {
    /// The images by container name. There are none if the revision is not named or is gone.
    pub async fn images(
        &mut self,
        client: &Client,
        namespace: &str,
        revision: Option<&str>,
    ) -> Result<BTreeMap<String, String>, Cause> {
        match revision {
            None | Some("") => Ok(BTreeMap::new()),
            Some(name) => Ok(self.template(client, namespace, name).await?.images.clone()),
        }
    }

    /// Which are gone of the ConfigMaps that only a held pod needs. None if it needs no such.
    pub async fn missing_config_maps(
        &mut self,
        client: &Client,
        set: &Workload,
    ) -> Option<Result<Vec<String>, Cause>> {
        if set.revisions_agree() || set.current_revision().is_empty() {
            return None;
        }
        let namespace = set.namespace().unwrap_or_default();
        let wanted = match self.template(client, &namespace, set.current_revision()).await {
            Ok(old) => config_maps::dropped(old, set.template()),
            Err(cause) => return Some(Err(cause)),
        };
        if wanted.is_empty() {
            return None;
        }
        let stands = |last: &Search| last.wanted == wanted && last.time.elapsed() < SEARCH_STANDS;
        if !self.search.as_ref().is_some_and(stands) {
            let missing = find_missing(Api::namespaced(client.clone(), &namespace), &wanted).await;
            self.search = Some(Search { time: Instant::now(), wanted, missing });
        }
        self.search.as_ref().map(|search| search.missing.clone())
    }

    /// The number by which kubectl knows a revision. It changes when the template returns to it.
    pub async fn number(&mut self, client: &Client, set: &Workload, revision: &str) -> Option<i64> {
        let (name, generation) = (set.name_of_revision(revision), set.metadata.generation);
        if self.numbered.as_ref().is_none_or(|(of, at, _)| (of, *at) != (&name, generation)) {
            let api = Api::<ControllerRevision>::namespaced(client.clone(), &set.namespace()?);
            let number = api.get_opt(&name).await.ok()?.map(|found| found.revision);
            self.numbered = Some((name, generation, number));
        }
        self.numbered.as_ref()?.2
    }

    async fn template(
        &mut self,
        client: &Client,
        namespace: &str,
        name: &str,
    ) -> Result<&Template, Cause> {
        if self.name != name {
            let api = Api::<ControllerRevision>::namespaced(client.clone(), namespace);
            let found = api.get_opt(name).await;
            let found = found.map_err(|error| failure("read the previous revision", &error))?;
            self.template = found.as_ref().map(Template::of_revision).unwrap_or_default();
            self.name = name.into();
        }
        Ok(&self.template)
    }
}

/// It asks only for metadata, as the host has no use for what they hold.
async fn find_missing(api: Api<ConfigMap>, names: &[String]) -> Result<Vec<String>, Cause> {
    let mut missing = Vec::new();
    for name in names {
        let found = api.get_metadata_opt(name).await;
        if found.map_err(|error| failure("look for the old ConfigMaps", &error))?.is_none() {
            missing.push(name.clone());
        }
    }
    Ok(missing)
}

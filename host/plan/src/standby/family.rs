//! Which objects of a collection control which.

use std::{collections::HashMap, iter};

use kube_core::ResourceExt;

use super::source::Collected;

/// How far a chain of owners is followed. Owner references can form a loop.
const DEEPEST_OWNER: usize = 16;

/// What controls an object.
#[derive(Clone, Copy)]
pub enum ControlledBy {
    Nothing,
    /// The object at this position in the collection.
    Collected(usize),
    NotCollected,
}

/// The objects of a collection, each with its controller and what it controls.
pub struct Family<'a> {
    pub objects: &'a [Collected],
    controllers: Vec<ControlledBy>,
    children: HashMap<usize, Vec<usize>>,
    /// The key is the namespace, kind and name in a `spec.workloadRef`.
    borrowers: HashMap<[&'a str; 3], usize>,
    /// The `status.currentRevision` of each rollout by eviction, by the UID of its workload.
    rolled_out: HashMap<&'a str, &'a str>,
}

impl<'a> Family<'a> {
    pub fn new(objects: &'a [Collected]) -> Self {
        let controllers = controllers(objects);
        let mut children = HashMap::<_, Vec<_>>::new();
        for (position, controller) in controllers.iter().enumerate() {
            if let ControlledBy::Collected(owner) = controller {
                children.entry(*owner).or_default().push(position);
            }
        }
        let mut borrowers = HashMap::new();
        for (position, Collected { identity, object, .. }) in objects.iter().enumerate() {
            let reference = &object.data["spec"]["workloadRef"];
            if let Some((kind, name)) = reference["kind"].as_str().zip(reference["name"].as_str()) {
                borrowers.insert([identity.namespace.as_str(), kind, name], position);
            }
        }
        let rollouts = objects.iter().filter(|it| it.identity.is("trimtab.dev", "BatchRollout"));
        let rolled_out = rollouts.filter_map(|rollout| {
            let status = &rollout.object.data["status"];
            status["claim"]["uid"].as_str().zip(status["currentRevision"].as_str())
        });
        Self { objects, controllers, children, borrowers, rolled_out: rolled_out.collect() }
    }

    /// The revision that a rollout by eviction last let out in full to the workload at `position`.
    pub fn rolled_out_revision(&self, position: usize) -> Option<&'a str> {
        self.rolled_out.get(self.objects[position].object.metadata.uid.as_deref()?).copied()
    }

    /// The object that runs pods from the template of the one at `position`, as an Argo Rollout can.
    pub fn borrower(&self, position: usize) -> Option<usize> {
        let identity = &self.objects[position].identity;
        self.borrowers
            .get(&[&identity.namespace, &identity.kind, &identity.name].map(String::as_str))
            .copied()
    }

    pub fn controller(&self, position: usize) -> ControlledBy {
        self.controllers[position]
    }

    /// The position itself, then that of its controller, and so on upwards.
    pub fn lineage(&self, position: usize) -> impl Iterator<Item = usize> {
        let owner_of = |position: &usize| match self.controllers[*position] {
            ControlledBy::Collected(owner) => Some(owner),
            ControlledBy::Nothing | ControlledBy::NotCollected => None,
        };
        iter::successors(Some(position), owner_of).take(DEEPEST_OWNER)
    }

    /// The objects of one kind that the object at `owner` controls, with their positions.
    pub fn children(
        &self,
        owner: usize,
        group: &str,
        kind: &str,
    ) -> impl Iterator<Item = (usize, &'a Collected)> {
        let positions = self.children.get(&owner).into_iter().flatten();
        positions
            .map(|position| (*position, &self.objects[*position]))
            .filter(move |(_, child)| child.identity.is(group, kind))
    }
}

fn controllers(all: &[Collected]) -> Vec<ControlledBy> {
    let (mut by_uid, mut selecting_services) = (HashMap::new(), HashMap::new());
    for (position, Collected { identity, object, .. }) in all.iter().enumerate() {
        if let Some(uid) = &object.metadata.uid {
            by_uid.insert(uid, position);
        }
        if identity.is("", "Service") && object.data["spec"]["selector"].is_object() {
            selecting_services.insert((&identity.namespace, &identity.name), position);
        }
    }
    let controller_of = |Collected { identity, object, .. }: &Collected| {
        // Kubernetes keeps the Endpoints of a Service with a selector, and gives them no owner.
        if identity.is("", "Endpoints") {
            let service = selecting_services.get(&(&identity.namespace, &identity.name));
            return service.copied().map_or(ControlledBy::Nothing, ControlledBy::Collected);
        }
        let mut owners = object.owner_references().iter();
        let Some(owner) = owners.find(|owner| owner.controller == Some(true)) else {
            return ControlledBy::Nothing;
        };
        by_uid.get(&owner.uid).copied().map_or(ControlledBy::NotCollected, ControlledBy::Collected)
    };
    all.iter().map(controller_of).collect()
}

//! Generates `driver` requests.

use proptest::{collection::vec, option, prelude::*, sample::select};

use super::{Cluster, Driver, DriverStart, NodeGroup, Registration::*, Request};
use crate::{
    Pairs,
    generate::{Generate, context, meta, one_of, pairs},
};

impl Generate for DriverStart {
    const OPAQUE_FIELDS: &'static [&'static str] = &["facts", "gates", "skipWhen"];

    fn requests() -> BoxedStrategy<Request> {
        let (platform, gate) =
            (|| one_of(&["AWS", "aws", "Azure", "None"]), || one_of(&["Preview", "Other"]));
        let facts = || {
            vec((one_of(&["controlPlaneTopology"]), one_of(&["External", "HighlyAvailable"])), 0..2)
                .prop_map(Pairs::from_iter)
        };
        let driver = (meta(""), vec(platform(), 0..3), option::of(gate()), facts()).prop_map(
            |(meta, platforms, required_gate, skip_when)| Driver {
                meta,
                platforms,
                required_gate,
                skip_when,
            },
        );
        let nodes = vec(
            (pairs(), 1..5000_u32).prop_map(|(labels, count)| NodeGroup { labels, count }),
            0..3,
        );
        let cluster = (
            option::of(platform()),
            one_of(&["v1.34.3", "v1.33.1-eks-0a1b2c3"]),
            facts(),
            vec((gate(), any::<bool>()), 0..3),
            nodes,
        )
            .prop_map(|(platform, kubernetes_version, facts, gates, nodes)| Cluster {
                platform,
                kubernetes_version,
                facts,
                gates: gates.into_iter().collect(),
                nodes,
            });
        (context(), driver, cluster, select(&[Absent, Ours, Foreign][..]), any::<(bool, bool)>())
            .prop_map(|(context, driver, cluster, registration, (installed, in_use))| Request {
                context,
                driver,
                cluster,
                registration,
                installed,
                in_use,
            })
            .boxed()
    }
}

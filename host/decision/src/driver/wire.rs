//! Maps this decision's types to the ones generated from `wit/deps/driver.wit`.

#[doc(hidden)]
#[macro_export]
macro_rules! mirror_driver {
    ($wire:ident) => {
        const _: () = {
            use $crate::{driver as plain, mirror};

            mirror!(record plain::Driver, $wire { meta, platforms, required_gate, skip_when });
            mirror!(record plain::NodeGroup, $wire { labels, count });
            mirror!(record plain::Cluster, $wire { platform, kubernetes_version, facts, gates, nodes });
            mirror!(variant plain::Registration, $wire { Absent, Ours, Foreign });
            mirror!(record plain::Request, $wire { context, driver, cluster, registration, installed, in_use });
            mirror!(variant plain::Verdict, $wire { Run, Skip, Hold, Conflict });
            mirror!(record plain::Answer, $wire { verdict, why });
        };
    };
}

//! Maps this decision's types to the ones generated from `wit/deps/batch.wit`.

#[doc(hidden)]
#[macro_export]
macro_rules! mirror_batch {
    ($wire:ident) => {
        const _: () = {
            use $crate::{batch as plain, mirror};

            mirror!(variant plain::Size, $wire { Pods(pods), Percent(percent), Rest });
            mirror!(record plain::Pod, $wire { index, labels, node, zone, updated, available_since, restarts, waiting_reason });
            mirror!(record plain::Request, $wire {
                context, rollout, workload, images, previous_images, started_at, replicas, batches,
                num_batches, released, released_at, pods
            });
            mirror!(variant plain::Gate, $wire { Proceed, Wait, Abort });
            mirror!(record plain::Answer, $wire { targets, gate, why });
        };
    };
}

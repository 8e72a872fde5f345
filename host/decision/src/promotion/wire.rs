//! Maps this decision's types to the ones generated from `wit/deps/promotion.wit`.

#[doc(hidden)]
#[macro_export]
macro_rules! mirror_promotion {
    ($wire:ident) => {
        const _: () = {
            use $crate::{promotion as plain, mirror};

            mirror!(variant plain::Phase, $wire { Pending, Running, Succeeded, Failed });
            mirror!(record plain::Migration, $wire { meta, target, phase, priority, started_at, finished_at });
            mirror!(record plain::Request, $wire { context, migrations });
            mirror!(record plain::Answer, $wire { promote, pause, why });
        };
    };
}

//! Maps this decision's types to the ones generated from `wit/deps/placement.wit`.

#[doc(hidden)]
#[macro_export]
macro_rules! mirror_placement {
    ($wire:ident) => {
        const _: () = {
            use $crate::{mirror, placement as plain};

    mirror!(record plain::Object, $wire { group, kind, meta, owner, manifest });
    mirror!(record plain::Request, $wire { context, standby, object });
    mirror!(record plain::Override, $wire { path, value });
    mirror!(variant plain::Placement, $wire { Copy, Suspend(overrides), Stash, Skip });
    mirror!(record plain::Answer, $wire { placement, why });
        };
    };
}

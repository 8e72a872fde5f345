//! Maps this decision's types to the ones generated from `wit/deps/conditions.wit`.

#[doc(hidden)]
#[macro_export]
macro_rules! mirror_conditions {
    ($wire:ident) => {
        const _: () = {
            use $crate::{conditions as plain, mirror};

            mirror!(variant plain::Status, $wire { True, False, Unknown });
            mirror!(record plain::Condition, $wire { type_, status, reason, message, since });
            mirror!(record plain::Source, $wire { name, level, critical, objects, conditions, changes });
            mirror!(record plain::Request, $wire { context, rollup, sources, previous });
            mirror!(record plain::Merged, $wire { type_, status, reason, message });
            mirror!(record plain::Answer, $wire { conditions, why });
        };
    };
}

//! Conversion between this crate's types and the ones generated from `wit/`.
//!
//! wasmtime (in the engine) and wit-bindgen (in the SDK) generate types of the same names and
//! shapes, so one table serves both. Each decision keeps its table in its own `wire.rs`.

use crate::{Json, Pairs, Timestamp};

/// A type with a twin `W` in generated bindings.
pub trait Mirror<W>: Sized {
    /// Copies this value into the generated type.
    fn to_wire(&self) -> W;
    /// Converts a value of the generated type. It checks nothing.
    fn from_wire(wire: W) -> Self;
    /// Returns roughly how many bytes cross the contract. A call's fuel grows with that.
    fn wire_bytes(&self) -> usize {
        size_of::<W>()
    }
}

macro_rules! same_on_the_wire {
    ($($plain:ty),*) => {$(
        impl Mirror<$plain> for $plain {
            fn to_wire(&self) -> Self {
                *self
            }
            fn from_wire(wire: Self) -> Self {
                wire
            }
        }
    )*};
}
same_on_the_wire!(bool, i32, u32);

/// A pointer and a length, in 32-bit memory.
const SLICE_BYTES: usize = 8;

impl Mirror<String> for String {
    fn to_wire(&self) -> Self {
        self.clone()
    }
    fn from_wire(wire: Self) -> Self {
        wire
    }
    fn wire_bytes(&self) -> usize {
        SLICE_BYTES + self.len()
    }
}

impl Mirror<String> for Json {
    fn to_wire(&self) -> String {
        self.0.clone()
    }
    fn from_wire(wire: String) -> Self {
        Self(wire)
    }
    fn wire_bytes(&self) -> usize {
        self.0.wire_bytes()
    }
}

impl Mirror<i64> for Timestamp {
    fn to_wire(&self) -> i64 {
        self.0
    }
    fn from_wire(wire: i64) -> Self {
        Self(wire)
    }
}

impl<W, T: Mirror<W>> Mirror<Option<W>> for Option<T> {
    fn to_wire(&self) -> Option<W> {
        self.as_ref().map(T::to_wire)
    }
    fn from_wire(wire: Option<W>) -> Self {
        wire.map(T::from_wire)
    }
    fn wire_bytes(&self) -> usize {
        1 + self.as_ref().map_or(0, T::wire_bytes)
    }
}

impl<W, T: Mirror<W>> Mirror<Vec<W>> for Vec<T> {
    fn to_wire(&self) -> Vec<W> {
        self.iter().map(T::to_wire).collect()
    }
    fn from_wire(wire: Vec<W>) -> Self {
        wire.into_iter().map(T::from_wire).collect()
    }
    fn wire_bytes(&self) -> usize {
        SLICE_BYTES + self.iter().map(T::wire_bytes).sum::<usize>()
    }
}

impl<W, V: Mirror<W>> Mirror<Vec<(String, W)>> for Pairs<V> {
    fn to_wire(&self) -> Vec<(String, W)> {
        self.iter().map(|(k, v)| (k.into(), v.to_wire())).collect()
    }
    fn from_wire(wire: Vec<(String, W)>) -> Self {
        let pairs = wire.into_iter();
        pairs.map(|(k, v)| (k, V::from_wire(v))).collect()
    }
    fn wire_bytes(&self) -> usize {
        let pairs = self.0.iter().map(|(k, v)| k.wire_bytes() + v.wire_bytes());
        SLICE_BYTES + pairs.sum::<usize>()
    }
}

/// The size of one field of a wire record `R`. The accessor only tells the compiler its type.
#[doc(hidden)]
pub fn field_bytes<R, W>(field: &impl Mirror<W>, _accessor: fn(&R) -> &W) -> usize {
    field.wire_bytes()
}

#[doc(hidden)]
#[macro_export]
macro_rules! mirror {
    (record $plain:ident::$name:ident, $wire:ident { $($field:ident),* }) => {
        impl $crate::wire::Mirror<$wire::$name> for $plain::$name {
            fn to_wire(&self) -> $wire::$name {
                $wire::$name { $($field: $crate::wire::Mirror::to_wire(&self.$field)),* }
            }
            fn from_wire(wire: $wire::$name) -> Self {
                Self { $($field: $crate::wire::Mirror::from_wire(wire.$field)),* }
            }
            fn wire_bytes(&self) -> usize {
                0 $(+ $crate::wire::field_bytes(&self.$field, |w: &$wire::$name| &w.$field))*
            }
        }
    };
    (variant $plain:ident::$name:ident, $wire:ident { $($case:ident $(($value:ident))?),* }) => {
        impl $crate::wire::Mirror<$wire::$name> for $plain::$name {
            fn to_wire(&self) -> $wire::$name {
                match self {
                    $(Self::$case $(($value))? =>
                        $wire::$name::$case $(($crate::wire::Mirror::to_wire($value)))?),*
                }
            }
            fn from_wire(wire: $wire::$name) -> Self {
                match wire {
                    $($wire::$name::$case $(($value))? =>
                        Self::$case $(($crate::wire::Mirror::from_wire($value)))?),*
                }
            }
        }
    };
}

/// Implements [`Mirror`] for the records that all decisions share, given the generated modules
/// for the interfaces `types` and `about`.
#[doc(hidden)]
#[macro_export]
macro_rules! mirror_shared {
    ($types:ident, $about:ident) => {
        const _: () = {
            use $crate::{self as plain, mirror};

    mirror!(record plain::Meta, $types { name, namespace, labels, annotations, created });
    mirror!(record plain::Context, $types { now, settings, references, extra });
    mirror!(record plain::Explanation, $types { reason, message, recheck_at, extra });
    mirror!(record plain::Info, $about { name, version, summary, settings_schema });
        };
    };
}

/// Implements [`Mirror`] for the shared records and the five decisions that it names, given the
/// names of their generated modules.
///
/// Its arguments are fixed, so that a new decision breaks no caller.
#[macro_export]
macro_rules! mirror_contract {
    ($types:ident, $about:ident, $promotion:ident, $batch:ident, $driver:ident, $conditions:ident, $placement:ident) => {
        $crate::mirror_shared!($types, $about);
        $crate::promotion::mirror_types!($promotion);
        $crate::batch::mirror_types!($batch);
        $crate::driver::mirror_types!($driver);
        $crate::conditions::mirror_types!($conditions);
        $crate::placement::mirror_types!($placement);
    };
}

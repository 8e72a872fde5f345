//! Uses everything that the first release's SDK made public, as a plugin's author could have.
//!
//! This crate is never edited to suit a change. If it stops compiling or passing, so does someone's
//! plugin: change the SDK instead.

/// The type implements these traits.
macro_rules! implements {
    ($type:ty: $($bounds:tt)+) => {
        const _: () = {
            const fn check<T: $($bounds)+>() {}
            check::<$type>()
        };
    };
}

/// The struct has exactly these fields, of these types, and the traits of plain data.
macro_rules! record {
    ($name:ident { $($field:ident: $type:ty),* $(,)? }) => {
        implements!($name: crate::Data + Default);
        const _: fn($name) -> ($($type,)*) = |$name { $($field),* }| ($($field,)*);
        const _: fn($($type),*) -> $name = |$($field),*| $name { $($field),* };
    };
}

/// The enum has exactly these variants, in this order, and the traits of plain data.
macro_rules! choice {
    ($name:ident { $($variant:ident),* $(,)? }) => {
        implements!($name: crate::Data + Copy);
        const _: fn($name) = |value| match value { $($name::$variant => ()),* };
        const _: () = {
            let mut next = 0;
            $(assert!($name::$variant as u8 == next); next += 1;)*
            let _ = next;
        };
    };
}

mod decisions;
mod globs;
mod plugins;
mod shared;
mod testing;

use std::{
    fmt::Debug,
    panic::{RefUnwindSafe, UnwindSafe},
};

use serde::{Serialize, de::DeserializeOwned};

trait Auto: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static {}
impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static> Auto for T {}

trait Data: Auto + Clone + Debug + Eq + Serialize + DeserializeOwned {}
impl<T: Auto + Clone + Debug + Eq + Serialize + DeserializeOwned> Data for T {}

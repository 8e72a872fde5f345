//! A WASI 0.2 with nothing behind it, so that a decision stays a function of its request.
//!
//! Each function that a component imports is answered from its type: lists are empty, options absent,
//! and whatever can fail is denied. Only output, clocks and randomness are special. Nothing here
//! calls the operating system, so there is nothing to reach, and nothing to wait for.

mod clock;

use wasmtime::{
    Result, StoreContextMut, bail,
    component::{
        Component, ComponentType, Linker, LinkerInstance, Lower, Resource, ResourceAny,
        ResourceType, Type, Val, WasmList, types::ComponentItem,
    },
};

use self::clock::{ALWAYS_READY, MonotonicClock};
use crate::call::CallState;

const PACKAGES: [&str; 6] = ["cli", "clocks", "filesystem", "io", "random", "sockets"];
/// How many handles one call may open. They live in the host's memory, which no other limit covers.
const MOST_HANDLES: u32 = 100_000;
const MOST_RANDOM_BYTES: u64 = 1 << 20;
/// The largest result that a stub makes up. A plugin declares the types of its imports, so it could
/// otherwise ask for an empty value of any size.
const MOST_RESULT_BYTES: usize = 1024;
const WRITE_BYTES: u64 = 64 << 10;

type Store<'a> = StoreContextMut<'a, CallState>;

/// Stands for any resource, such as a stream, a pollable or a network. Only a timer has any state,
/// which the clock keeps.
struct Handle;

#[derive(ComponentType, Lower)]
#[component(variant)]
#[allow(dead_code, reason = "the type must match WASI's, although writes never fail")]
enum StreamError {
    #[component(name = "last-operation-failed")]
    Failed(Resource<Handle>),
    #[component(name = "closed")]
    Closed,
}

#[derive(Default)]
pub(crate) struct Wasi {
    /// Seconds since the Unix epoch.
    pub now: u64,
    clock: MonotonicClock,
    random: u64,
    handles: u32,
}

impl Wasi {
    fn count_handle(&mut self) -> Result<()> {
        if self.handles == MOST_HANDLES {
            bail!("the plugin opened more than {MOST_HANDLES} WASI resources");
        }
        self.handles += 1;
        Ok(())
    }

    /// SplitMix64. Constant bytes would hang code that draws until it likes the result.
    fn next_random(&mut self) -> u64 {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.random ^ (self.random >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }
}

pub(crate) fn provides(import: &str) -> bool {
    let parts = import.strip_prefix("wasi:").and_then(|rest| rest.split_once('/'));
    parts.is_some_and(|(package, rest)| PACKAGES.contains(&package) && rest.contains("@0.2."))
}

pub(crate) fn link(linker: &mut Linker<CallState>, component: &Component) -> Result<()> {
    let (engine, description) = (component.engine(), component.component_type());
    for (import, item) in description.imports(engine).filter(|(name, _)| provides(name)) {
        let ComponentItem::ComponentInstance(interface) = item.ty else {
            bail!("{import} is not an interface")
        };
        let mut instance = linker.instance(import)?;
        for (name, item) in interface.exports(engine) {
            match item.ty {
                ComponentItem::Resource(_) => {
                    instance.resource(name, ResourceType::host::<Handle>(), |_, _| Ok(()))?
                }
                ComponentItem::ComponentFunc(_) => {
                    define(&mut instance, import.split('@').next().unwrap_or(import), name)?
                }
                _ => {}
            }
        }
    }
    Ok(())
}

fn define(instance: &mut LinkerInstance<'_, CallState>, interface: &str, name: &str) -> Result<()> {
    type Stream = Resource<Handle>;
    type Pollable = Resource<Handle>;
    let output = name.strip_prefix("[method]output-stream.");
    match (interface, output.unwrap_or(name)) {
        ("wasi:io/streams", "check-write") => {
            instance.func_wrap(name, |_, _: (Stream,)| Ok((Ok::<_, StreamError>(WRITE_BYTES),)))
        }
        ("wasi:io/streams", "flush" | "blocking-flush") => {
            instance.func_wrap(name, |_, _: (Stream,)| Ok((Ok::<_, StreamError>(()),)))
        }
        ("wasi:io/streams", "write" | "blocking-write-and-flush") => {
            instance.func_wrap(name, |mut store: Store, (_, bytes): (Stream, WasmList<u8>)| {
                let bytes = bytes.as_le_slice(&store).to_vec();
                store.data_mut().log.write_bytes(&bytes);
                Ok((Ok::<_, StreamError>(()),))
            })
        }
        // A sleep of any length is over as it begins, and only the clock shows that it took time.
        ("wasi:io/poll", "poll") => {
            instance.func_wrap(name, |mut store: Store, (all,): (Vec<Pollable>,)| {
                let handles: Vec<_> = all.iter().map(Resource::rep).collect();
                Ok((store.data_mut().wasi.clock.wait_for_any(&handles),))
            })
        }
        ("wasi:io/poll", "[method]pollable.block") => {
            instance.func_wrap(name, |mut store: Store, (pollable,): (Pollable,)| {
                store.data_mut().wasi.clock.wait_for_any(&[pollable.rep()]);
                Ok(())
            })
        }
        // Asking counts as waiting, or a loop that asks until it is ready would never end.
        ("wasi:io/poll", "[method]pollable.ready") => {
            instance.func_wrap(name, |mut store: Store, (pollable,): (Pollable,)| {
                store.data_mut().wasi.clock.wait_for_any(&[pollable.rep()]);
                Ok((true,))
            })
        }
        ("wasi:clocks/monotonic-clock", "now") => {
            instance.func_wrap(name, |store: Store, ()| Ok((store.data().wasi.clock.now(),)))
        }
        ("wasi:clocks/monotonic-clock", "subscribe-instant") => {
            define_timer(instance, name, MonotonicClock::timer_at)
        }
        ("wasi:clocks/monotonic-clock", "subscribe-duration") => {
            define_timer(instance, name, MonotonicClock::timer_after)
        }
        ("wasi:clocks/wall-clock", "now") => instance.func_new(name, |store, _, _, results| {
            let fields =
                [("seconds", Val::U64(store.data().wasi.now)), ("nanoseconds", Val::U32(0))];
            results.fill(Val::Record(fields.map(|(name, value)| (name.into(), value)).into()));
            Ok(())
        }),
        (_, "get-random-u64" | "get-insecure-random-u64") => instance
            .func_wrap(name, |mut store: Store, ()| Ok((store.data_mut().wasi.next_random(),))),
        (_, "get-random-bytes" | "get-insecure-random-bytes") => {
            instance.func_wrap(name, |mut store: Store, (count,): (u64,)| {
                if count > MOST_RANDOM_BYTES {
                    bail!("the plugin asked for {count} random bytes at once");
                }
                let words = std::iter::repeat_with(|| store.data_mut().wasi.next_random());
                Ok((words.flat_map(u64::to_le_bytes).take(count as usize).collect::<Vec<u8>>(),))
            })
        }
        ("wasi:cli/exit", _) => {
            instance.func_new(name, |_, _, _, _| bail!("the plugin exited without answering"))
        }
        _ => instance.func_new(name, |mut store, function, arguments, results| {
            for argument in arguments {
                // A borrow must be given back before the call returns.
                if let Val::Resource(resource) = argument {
                    resource.try_into_resource::<Handle>(&mut store)?;
                }
            }
            for (result, type_) in results.iter_mut().zip(function.results()) {
                *result = nothing(&type_, &mut store, &mut { MOST_RESULT_BYTES })?;
            }
            Ok(())
        }),
    }
}

fn define_timer(
    instance: &mut LinkerInstance<'_, CallState>,
    name: &str,
    start: fn(&mut MonotonicClock, u64) -> u32,
) -> Result<()> {
    instance.func_wrap(name, move |mut store: Store, (nanos,): (u64,)| {
        let wasi = &mut store.data_mut().wasi;
        wasi.count_handle()?;
        Ok((Resource::<Handle>::new_own(start(&mut wasi.clock, nanos)),))
    })
}

/// Returns the emptiest value of `type_`, which grants the plugin nothing.
fn nothing(type_: &Type, store: &mut Store, room: &mut usize) -> Result<Val> {
    let names = if let Type::Record(record) = type_ {
        record.fields().map(|field| field.name.len()).sum()
    } else {
        0
    };
    let Some(left) = room.checked_sub(size_of::<Val>() + names) else {
        bail!("the plugin expects a larger result than WASI has")
    };
    *room = left;
    Ok(match type_ {
        Type::Bool => Val::Bool(true),
        Type::U32 => Val::U32(0),
        Type::U64 => Val::U64(0),
        Type::String => Val::String(String::new()),
        Type::List(_) => Val::List(Vec::new()),
        Type::Option(_) => Val::Option(None),
        Type::Enum(_) => Val::Enum("access-denied".into()),
        Type::Variant(_) => Val::Variant("closed".into(), None),
        Type::Result(result) => Val::Result(Err(result
            .err()
            .map(|error| nothing(&error, store, room))
            .transpose()?
            .map(Box::new))),
        Type::Tuple(tuple) => Val::Tuple(
            tuple.types().map(|part| nothing(&part, store, room)).collect::<Result<_>>()?,
        ),
        Type::Record(record) => Val::Record(
            record
                .fields()
                .map(|field| Ok((field.name.into(), nothing(&field.ty, store, room)?)))
                .collect::<Result<_>>()?,
        ),
        Type::Own(_) => {
            store.data_mut().wasi.count_handle()?;
            let handle = Resource::<Handle>::new_own(ALWAYS_READY);
            Val::Resource(ResourceAny::try_from_resource(handle, store)?)
        }
        _ => bail!("the plugin called a part of WASI that the host does not provide"),
    })
}

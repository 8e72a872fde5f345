//! What has been released keeps working. Never rebuild or edit anything under `tests/frozen`.

use std::{
    fs,
    path::{Path, PathBuf},
};

use trimtab_decision::{DecisionKind, document::Document, with_decision};
use trimtab_engine::{Digest, Engine, Limits};

use crate::cases::failures;

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

#[test]
fn released_wit_and_frozen_plugins_are_unchanged() {
    let sums = fs::read_to_string(in_repository("tests/frozen/SHA256SUMS")).unwrap();
    for line in sums.lines() {
        let (sum, path) = line.split_once("  ").unwrap();
        let digest = Digest::of(&fs::read(in_repository(path)).unwrap());
        assert_eq!(
            digest.hex(),
            sum,
            "{path} is released; put additions in `extra`, and a new shape in a new package"
        );
    }
    for entry in fs::read_dir(in_repository("wit/deps")).unwrap() {
        let name = entry.unwrap().file_name();
        assert!(
            sums.contains(&format!("wit/deps/{}\n", name.display())),
            "{name:?} has no checksum"
        );
    }
}

#[test]
fn plugins_of_the_first_release_give_their_answers() {
    let engine = Engine::new().unwrap();
    for decision in DecisionKind::ALL {
        let read = |extension| {
            fs::read(in_repository(&format!("tests/frozen/{decision}.{extension}"))).unwrap()
        };
        let (plugin, cases) =
            (engine.load(&read("wasm")).unwrap(), Document::decode(&read("yaml")).unwrap());
        assert_eq!(plugin.describe(&Limits::default()).unwrap().version, "0.1.0");
        plugin.accepts(*decision, &Default::default(), &Limits::default()).unwrap();
        assert_eq!(
            with_decision!(decision, D => failures::<D>(&plugin, &cases)),
            [""; 0],
            "{decision}"
        );
    }
}
